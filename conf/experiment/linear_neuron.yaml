# @package _global_
# One linear neuron learns y = x + 1, one row at a time.
defaults:
  - override /dataset: line
  - override /model: neuron
  - override /optimizer: sgd

model:
  init: zeros
optimizer:
  lr: 0.01
train:
  epochs: 100
  batch_size: 1
  shuffle: false
split:
  kind: ordered
  test: 0
  validation: 0
preprocess:
  scale: none
