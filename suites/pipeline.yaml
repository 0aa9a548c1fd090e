# A scikit-learn pipeline, audited as it is: imputing, logarithms, bins and one-hot columns before a logistic regression.
# Everything here, and in the results, is in the table's own columns and units.
# Train the model first:  python suites/train_examples.py LOANS.csv
name: pipeline
model:
  uri: trained/pipeline.skops         # holds no code, so it needs no `trust_pickle`
  threshold: {Charged Off: 0.18}      # the pipeline knows its classes and its columns
data:
  reference: trained/reference.parquet
  audit: trained/audit.parquet
  label: loan_status
  max_rows: 1000
features:
  loan_amnt: {type: integer, step: 50, max_change: 20%}
  annual_inc: {type: number, step: 500, change: increase, max_change: 20%}
  term: {values: [36, 60]}
  emp_length: {optional: true}        # a blank is imputed, which may suit the borrower
  open_acc: {max_change: 2}
  total_acc: {max_change: 2}
  int_rate: {change: never}
  dti: {change: never}
  inq_last_6mths: {change: never}
  revol_*: {change: never}
constraints:
  - open_acc <= total_acc
threat:
  goal: Fully Paid
  norm: 1                             # add the moves up
  budget: 0.01
gates:
  - flip_rate <= 0.10
  - {check: flip_rate <= 0.20, by: home_ownership, level: warn}
