# @package _global_
# A transformer of one block that sorts a bank's questions into 77 classes.
defaults:
  - override /dataset: banking77
  - override /model: transformer

model:
  dropout: 0.3
optimizer:
  lr: 0.002
train:
  epochs: 6
  schedule: cosine
  keep: last  # the rate has fallen to 0 by then
