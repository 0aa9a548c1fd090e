# Collisions in vehicle platoons (Mongelli, Ferrari, Muselli and Fermi, 2018), in the setting of Vaccari et al. (2022).
# `python -m papers.vaccari` supplies the network and both tables; see docs/vaccari.md.
name: vaccari-platooning
model: {output: logits, classes: [clear, collision]}
data: {label: label, max_rows: 6000}
importance: uniform
threat: {goal: any, norm: 2, budget: 0.05, scale: range}  # `range` puts each feature on 0..1
attacks:
  fgsm: {step: 0.3}  # the paper gives no settings; these three are ART's defaults
  jsma: {step: 0.1}
  cw: {confidence: 0}
  lowprofool: {tune: 10}
detectors:
  use: all
  false_positive_rate: 0.01
  tune: 4
  train_on: [fgsm, jsma, cw]  # so `lowprofool` and `minimal` come unseen
gates:
  - detector.gradient_boosting.fgsm.fpr <= 0.01
  - detector.gradient_boosting.undetected_flip_rate <= 0.10
