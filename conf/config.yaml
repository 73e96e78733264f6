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
  epochs: null  # 50, or more for a small table of your own
  batch_size: 32  # null: all rows
  patience: null  # stop after this many epochs without a better one; null: never
  target_loss: null  # stop once the training loss is this low; null: never
  keep: best  # the weights of the best epoch; or last
  monitor: loss  # what makes an epoch the best, on the validation rows; or error
  checkpoints: 32  # at most so many states are stored for the verdict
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
  kind: holdout  # or cv; or ordered: training rows first, then validation rows, then test rows
  folds: 5  # with kind=cv, each fold is the test rows once
  repeats: 1
  group: null  # a column. Rows that share a value in it stay on one side of every split
  copies: auto  # in your file, copies of a row stay on one side unless natural; or together, apart
  test: 0.2  # shares of all rows; 0: none
  validation: 0.1
  stratify: true  # keep the shares of the classes, unless kind=ordered
  skip: 0  # leave out this many of the table's first rows
  undersample: false  # keep as many rows of each class as the rarest has
  seed: 0  # each split also gets its own initial weights and batches

preprocess:
  scale: standard  # or minmax, robust, none
  scale_sparse: false  # true: inputs with one value in most rows, such as one-hot ones, are scaled too
  categories: one_hot  # or ordinal
  pieces: 0  # also cut each number into up to so many straight pieces
  clip: null  # squeeze each number smoothly to within so many standard deviations
  mark_missing: false  # true: an input that says whether a number was missing

compare:
  metric: auto  # accuracy, or rmse for a number. Also auc, f1, loss; mae, r2
  margin: 0.01  # a smaller difference is "equivalent". For loss, rmse and mae, a share of the error

seed: 0  # decides the initial weights, the order of batches and the dropout masks
seeds: 1  # how many, from that one on
ensemble: false  # true: score the average of the seeds' predictions, and not each seed
baselines: false  # true: scikit-learn's models too, on the same splits
importance: false  # true: show which columns matter
mode: matched  # or native: each framework's own defaults and usual loop
precision: float64  # or float32
threads: 1
figures: true  # false: only the comparison's
rerun: false  # true: a sweep trains its finished jobs again
results: results
