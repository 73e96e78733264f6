defaults:
  - _self_
  - impl: all
  - dataset: titanic
  - model: mlp
  - optimizer: adam
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

train:
  epochs: 50
  batch_size: 32  # null: all rows
  patience: null  # stop after this many epochs without a better validation loss; null: never
  shuffle: true

split:
  kind: holdout  # or ordered: training rows first, then validation rows, then test rows
  test: 0.2  # shares of all rows; 0: none
  validation: 0.1
  stratify: true  # keep the shares of the classes, in a holdout split
  seed: 0

preprocess:
  scale: standard  # or minmax, robust, none

seed: 0  # decides the initial weights and the order of batches
precision: float64  # or float32
threads: 1
results: results
