# @package _global_
# A 12-6-6-1 ReLU network predicts which of a bank's customers leave.
defaults:
  - override /dataset: churn
  - override /model: churn
  - override /optimizer: adam

model:
  init: glorot
optimizer:
  lr: 0.001
train:
  epochs: 50
  batch_size: 32
split:
  test: 0.3
  validation: 0
  stratify: false
  seed: 0
preprocess:
  scale_sparse: true  # the tutorial standardises every column
