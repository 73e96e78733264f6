# @package _global_
# An LSTM that sorts a bank's questions into 77 classes.
defaults:
  - override /dataset: banking77
  - override /model: lstm

model:
  dropout: 0.3
optimizer:
  lr: 0.003
train:
  epochs: 8
  schedule: cosine
  keep: last  # the rate has fallen to 0 by then
