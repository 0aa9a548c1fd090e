# Default of Credit Card Clients (Yeh and Lien, UCI), in the setting of Ballet et al. (2019).
# `python -m papers.lowprofool` supplies the network and both tables; see docs/lowprofool.md.
name: lowprofool-default
model: {output: logits, classes: [0, 1]}
data: {label: label}
features:
  "*": {type: number, step: 0}  # the paper treats every feature as continuous
importance: pearson
threat: {goal: any, norm: 2, budget: 0.01, scale: range}  # the paper has no budget; its metrics ignore this one
attacks:
  lowprofool: {tune: 30}
  deepfool: {}
  fgsm: {tune: 10}
gates:
  - flip_rate <= 0.10
