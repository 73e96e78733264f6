# @package _global_
# One sigmoid neuron predicts from age and salary who buys.
defaults:
  - override /dataset: social_ads
  - override /model: neuron
  - override /optimizer: sgd

dataset:
  drop: [User ID, Gender]
model:
  init: uniform
  bias_init: uniform
optimizer:
  lr: 0.9
train:
  epochs: 100
  batch_size: null
split:
  skip: 1  # the tutorial read its first row as a header
  test: 0.25
  validation: 0
  stratify: false
  seed: 69
