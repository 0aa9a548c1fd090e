# The threat in a risk committee's words: how far each declared field can be stretched, on at most two fields.
# Train the model first:  python suites/train_examples.py LOANS.csv
name: lending-tolerances
model:
  uri: trained/lightgbm.txt
  classes: [Fully Paid, Charged Off]
  threshold: {Charged Off: 0.18}      # refuse above this risk
data:
  reference: trained/reference.parquet
  audit: trained/audit.parquet
  label: loan_status
  weight: loan_amnt                   # the money at stake
  max_rows: 1000
features:
  annual_inc: {tolerance: 10%, change: increase, step: 500}
  loan_amnt: {tolerance: 2000, step: 50}
  purpose: {tolerance: any}
  emp_length:
    type: ordinal
    levels: [< 1 year, 1 year, 2 years, 3 years, 4 years, 5 years, 6 years, 7 years, 8 years, 9 years, 10+ years]
    tolerance: 2                      # levels
    optional: true
  installment:
    derived: loan_amnt * int_rate / 1200 / (1 - (1 + int_rate / 1200) ** -term)
    step: 0.01
  loan_to_income: {derived: loan_amnt / annual_inc, step: 0.001}
  "*": {change: never}
threat:
  goal: Fully Paid
  max_fields: 2
gates:
  - flip_rate <= 0.10
  - {check: weighted_flip_rate <= 0.10, level: warn}
