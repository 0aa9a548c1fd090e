# A borrower who would be refused adjusts the application, within the lender's rules, until LightGBM accepts it.
# Train the model first:  python suites/train_examples.py LOANS.csv
name: lending-club
model:
  uri: trained/lightgbm.txt
  classes: [Fully Paid, Charged Off]
  threshold: {Charged Off: 0.18}      # refuse above this risk
data:
  reference: trained/reference.parquet
  audit: trained/audit.parquet
  label: loan_status
  where: purpose != "educational"     # a product that is no longer sold
  max_rows: 1000
features:
  # What the borrower chooses or declares.
  loan_amnt: {type: integer, step: 50, max_change: 20%}
  term: {values: [36, 60]}
  annual_inc: {type: number, step: 500, change: increase, max_change: 20%}
  home_ownership: {type: category}
  purpose: {type: category}
  emp_length:
    type: ordinal
    levels: [< 1 year, 1 year, 2 years, 3 years, 4 years, 5 years, 6 years, 7 years, 8 years, 9 years, 10+ years]
    max_change: 2                     # levels
    optional: true                    # the form lets it stay blank
  open_acc: {max_change: 2}
  total_acc: {max_change: 2}
  # What the lender computes. These cost nothing to move, but move only with their inputs.
  installment:
    derived: loan_amnt * int_rate / 1200 / (1 - (1 + int_rate / 1200) ** -term)
    step: 0.01
  loan_to_income: {derived: loan_amnt / annual_inc, step: 0.001}
  # What the lender sets, or gets from the credit bureau.
  int_rate: {change: never}
  dti: {change: never}
  inq_last_6mths: {change: never}
  revol_*: {change: never}
constraints:                          # each binds the rows that satisfy it before the edit
  - open_acc <= total_acc
  - installment <= 0.15 * annual_inc / 12
  - term == 36 or loan_amnt >= 8000
  - purpose != "home_improvement" or home_ownership in ["OWN", "MORTGAGE"]
threat:
  goal: Fully Paid
  budget: 0.01
gates:
  - flip_rate <= 0.10
  - undecided_rate <= 0.02
