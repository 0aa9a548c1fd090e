# An applicant who would be refused edits the form until an XGBoost model approves it.
# `riskcheck demo` trains the model and writes the tables that this suite names.
name: german-xgboost
model:
  uri: xgboost.ubj
  classes: [good, bad]            # in the model's output order
data:
  reference: reference.csv        # gives the bounds and scales not stated below
  audit: audit.csv                # the rows attacked
  validation: validation.csv      # the rows on which `riskcheck harden` chooses its settings
  label: risk
features:                         # `importance` is how closely a reviewer looks at a field
  age: {change: never}            # read off an identity card
  credit_history: {change: never} # comes from the credit bureau
  checking_account: {change: never}
  duration: {importance: 0.35}
  credit_amount: {importance: 0.25, max_change: 25%}
  residence_since: {importance: 0.01}
  savings:
    type: ordinal
    levels: [none known, under 100 DM, 100 to 499 DM, 500 to 999 DM, 1000 DM or more]
    importance: 0.1
  employment:
    type: ordinal
    levels: [unemployed, under 1 year, 1 to 3 years, 4 to 6 years, 7 years or more]
    change: increase
    importance: 0.15
  "*": {importance: 0.15}         # every other field
threat:
  goal: good                      # attack the rows that are predicted bad
  budget: 0.03                    # an edit this perceptible or less goes unnoticed
gates:
  - accuracy >= 0.65
  - flip_rate <= 0.10
