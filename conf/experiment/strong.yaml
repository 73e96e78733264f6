# @package _global_
# A network that competes with boosting, on any data set: the average of several seeds, on
# piecewise-linear inputs. Cross-validation says whether it beats the baselines.
defaults:
  - override /optimizer: adamw

model:
  hidden: [128, 128]
  dropout: 0.1
optimizer:
  lr: 0.002
train:
  epochs: 200
  batch_size: 128
  patience: 16
  monitor: error
  checkpoints: 4  # 32 checkpoints of each of the 75 networks would take gigabytes
split:
  kind: cv
preprocess:
  pieces: 48
  clip: 3.0
  mark_missing: true
seeds: 5
ensemble: true
baselines: true
importance: true
