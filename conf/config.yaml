defaults:
  - _self_
  - impl: all
  - dataset: titanic
  - model: mlp
  - optimizer: adam
  - experiment: null
  # A preset that sweeps over optimizers can have settings for each.
  - optional experiment/optimizer@optimizer: ${experiment}_${optimizer}
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

model:
  norm: none  # or batch, layer: ahead of each hidden activation
  dropout: 0.0  # after each hidden activation
  init: glorot  # or he, normal, uniform, zeros
  bias_init: zeros  # or normal, uniform
  loss: auto  # by the target; for regression also mae, huber

train:
  epochs: 50
  batch_size: 32  # null: all rows
  patience: null  # stop after this many epochs without a better validation loss; null: never
  target_loss: null  # stop once the training loss is this low; null: never
  shuffle: true
  l1: 0.0
  l2: 0.0
  clip_norm: null
  class_weight: null  # or balanced, or a list with one for each class
  schedule: constant  # or step, cosine
  step_epochs: 10  # schedule=step multiplies the rate by step_factor this often
  step_factor: 0.5
  warmup_epochs: 0

split:
  kind: holdout  # or ordered: training rows first, then validation rows, then test rows
  test: 0.2  # shares of all rows; 0: none
  validation: 0.1
  stratify: true  # keep the shares of the classes, in a holdout split
  skip: 0  # leave out this many of the table's first rows
  undersample: false  # keep as many rows of each class as the rarest has
  seed: 0

preprocess:
  scale: standard  # or minmax, robust, none
  categories: one_hot  # or ordinal

seed: 0  # decides the initial weights, the order of batches and the dropout masks
mode: matched  # or native: each framework's own defaults and usual loop
precision: float64  # or float32
threads: 1
figures: true  # false: only the comparison's
results: results
