# @package _global_
# An extra implementation whose max pooling overwrites derivatives that it should add up.
defaults:
  - override /dataset: digits

impl:
  student:
    _target_: lockstep.examples.wrong_pooling.StudentTrainer

model:
  layers:
    - {type: conv2d, filters: 8}
    - relu
    - {type: max_pool, size: 3, stride: 2}  # the windows overlap
    - flatten
optimizer:
  lr: 0.01
train:
  epochs: 10
