# A fraud screen sends the most unusual applications to a review queue. What does it cost to stay out of it?
# Train the model first:  python suites/train_examples.py LOANS.csv
name: fraud
model:
  uri: trained/fraud.skops
  bands: [accept, top 5%, review]     # the queue has room for this share
data:
  reference: trained/reference.parquet
  audit: trained/audit.parquet
  weight: loan_amnt                   # the money at stake
features:
  loan_amnt: {cost: {per_unit: 0.25}, change: decrease, step: 50}     # he asks for less, and gets less
  annual_inc: {cost: {fixed: 150, per_unit: 0.02}, step: 500}         # forged payslips
  revol_bal: {cost: {per_unit: 0.1}, change: decrease}                # a bridging loan, to pay down the cards
  home_ownership: {cost: {to: {RENT: 40, MORTGAGE: 250}}}             # a lease is cheaper to fake than a mortgage
  "*": {change: never}
threat:
  goal: accept
  budget: 300
gates:
  - flip_rate <= 0.25
  - {check: exposure <= 1 million, level: warn}
