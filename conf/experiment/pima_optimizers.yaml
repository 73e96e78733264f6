# @package _global_
# SGD, momentum and Adam train until they reach one loss. Their learning rates are in optimizer/.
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
  # 375 training rows. The tutorial's 161 test rows become 80 validation rows and 81 test rows.
  test: 0.15
  validation: 0.149
preprocess:
  scale: minmax
