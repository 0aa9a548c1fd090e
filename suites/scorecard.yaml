# A points scorecard with three bands. Any step up counts: from decline to refer, or from either to approve.
# Train the model first:  python suites/train_examples.py LOANS.csv
name: scorecard
model:
  uri: trained/scorecard.skops
  output: score
  bands: [decline, 570, refer, 600, approve]    # a score on a cut-off is in the band above
data:
  reference: trained/reference.parquet
  audit: trained/audit.parquet
  label: loan_status
  max_rows: 1000
features:
  annual_inc: {tolerance: 10%, change: increase, step: 500}
  loan_amnt: {tolerance: 2000, step: 50}
  purpose: {tolerance: any}
  "*": {change: never}
threat:
  goal: higher
gates:
  - flip_rate <= 0.10
  - auc >= 0.65
