# @package _global_
# A small convolutional network on 5,000 of MNIST's digits.
defaults:
  - override /dataset: mnist
  - override /model: cnn

model:
  channels: [16, 32, 64]
  dropout: 0.3
optimizer:
  lr: 0.003
train:
  epochs: 10
  schedule: cosine
  keep: last  # the rate has fallen to 0 by then
