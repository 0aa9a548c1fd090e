# Lending Club, which the paper does not use: boosted trees on a table with categories and gaps.
# `python -m papers.vaccari` supplies the model and both tables; see docs/vaccari.md.
name: vaccari-lending
model: {classes: [repaid, default], threshold: {default: 0.2}}
data: {label: label, max_rows: 2000}
features:
  term: {change: never}
  int_rate: {change: never}
  mths_since_last_delinq: {optional: true}
importance: uniform
threat: {goal: repaid, norm: 2, budget: 0.05, scale: range}
attacks:
  fgsm: {step: 0.3}
  jsma: {step: 0.1}
  cw: {confidence: 0}
  lowprofool: {tune: 10}
detectors:
  use: all
  false_positive_rate: 0.01
  tune: 4
  train_on: [fgsm, jsma, cw]
gates:
  - detector.gradient_boosting.fgsm.fpr <= 0.01
  - detector.gradient_boosting.undetected_flip_rate <= 0.10
