# @package _global_
# A 6-4-1 sigmoid network on Titanic, trained by full-batch gradient descent.
defaults:
  - override /dataset: titanic
  - override /optimizer: sgd

dataset:
  drop: [PassengerId, Name, Ticket, Fare, Cabin]
model:
  hidden: [4]
  activation: sigmoid
  init: normal
optimizer:
  lr: 0.01
train:
  epochs: 50000
  batch_size: null
split:
  kind: ordered
  test: 0.2996  # the last 267 of 891 rows
  validation: 0
preprocess:
  categories: ordinal
  scale_sparse: true  # the tutorial standardises every column
