# Only moves that should hurt the applicant: more debt, a larger loan, less income.
# A refusal that one of these reverses is no lie that got through. It is a defect of the model.
name: lending-perverse
extends: lending-tolerances.yaml
features:
  annual_inc: {change: decrease}
  loan_amnt: {change: increase}
  dti: {tolerance: 3, change: increase}
  revol_bal: {tolerance: {percent: 20, at_least: 1000}, change: increase}
  inq_last_6mths: {tolerance: 1, change: increase}
  purpose: {change: never}
  emp_length: {change: never}
gates:
  - flip_rate <= 0.02
