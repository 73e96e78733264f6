# @package _global_
# Plain descent, momentum and Adam race to one training loss. Their rates are in optimizer/.
defaults:
  - override /dataset: pima

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optimizer: sgd,momentum,adam

model:
  hidden: [5]
  activation: tanh
  init: glorot
train:
  keep: last
  epochs: 500
  batch_size: null
  target_loss: 0.5134
split:
  undersample: true
  # 375 rows train. Of the tutorial's 161 test rows, 80 give the validation curve and 81 the scores.
  test: 0.15
  validation: 0.149
preprocess:
  scale: minmax
