# A price: the interest rate quoted by a gamma regressor. There is no cut-off, so a flip is a quote lowered enough to matter.
# Train the model first:  python suites/train_examples.py LOANS.csv
name: price
model:
  uri: trained/price.ubj
data:
  reference: trained/reference.parquet
  audit: trained/audit.parquet
  label: int_rate
  weight: loan_amnt
  max_rows: 1000
features:
  annual_inc: {tolerance: 10%, change: increase, step: 500}
  loan_amnt: {tolerance: 2000, step: 50}
  "*": {change: never}
threat:
  goal: lower
  gain: 5%                            # of the row's own quote
gates:
  - flip_rate <= 0.10
  - {check: mae <= 2.5, level: warn}
