defaults:
  - _self_
  - impl: all
  - dataset: titanic
  - model: mlp
  - optimizer: adam
  - experiment: null
  # A preset that sweeps over optimizers can have a file of settings for each one.
  - optional experiment/optimizer@optimizer: ${experiment}_${optimizer}
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  output_subdir: null  # each run has its own config.yaml. .hydra: Hydra saves its files too

model:
  layers: null  # any list of layers, in place of the model's own. The output layer is added
  norm: none  # or batch, layer. It comes before each hidden activation
  dropout: 0.0  # after each hidden activation
  init: glorot  # or he, normal, uniform, zeros
  bias_init: zeros  # or normal, uniform
  loss: auto  # chosen from the target. Regression also takes mae and huber

train:
  epochs: null  # null: 50, or more for a small table of your own
  batch_size: 32  # null: all rows
  patience: null  # stop after this many epochs without improvement. null: never
  target_loss: null  # stop once the training loss is this low. null: never
  keep: best  # keep the weights of the best epoch, or of the last
  monitor: loss  # the validation score that picks the best epoch: loss or error
  checkpoints: 32  # the most training states to store for comparing implementations
  shuffle: true
  l1: 0.0
  l2: 0.0
  clip_norm: null
  class_weight: null  # or balanced, or a list with a weight for each class
  schedule: constant  # or step, cosine
  step_epochs: 10  # schedule=step multiplies the learning rate by step_factor this often
  step_factor: 0.5
  warmup_epochs: 0

split:
  kind: holdout  # or cv, or ordered (training rows first, then validation rows, then test rows)
  folds: 5  # with kind=cv, each fold is the test set once
  repeats: 1
  group: null  # a column. Rows with the same value in it are never split up
  copies: auto  # or together, apart. auto keeps the copied rows of your own table together
  test: 0.2  # a fraction of all rows, as is validation. 0: none
  validation: 0.1
  stratify: true  # keep the class proportions, unless kind=ordered
  skip: 0  # leave out this many of the table's first rows
  undersample: false  # keep only as many rows of each class as the rarest class has
  seed: 0  # each split also gets its own initial weights and batches

preprocess:
  scale: standard  # or minmax, robust, none
  scale_sparse: false  # true: scale one-hot and other mostly constant inputs like any other
  categories: one_hot  # or ordinal
  pieces: 0  # add up to this many piecewise-linear inputs for each numeric column
  clip: null  # smoothly clip each numeric column at this many standard deviations
  mark_missing: false  # true: add a missing-value indicator to numeric columns

compare:
  metric: auto  # accuracy or rmse. Classification also has auc, f1 and loss, regression mae and r2
  margin: 0.01  # a smaller difference is "equivalent". It is relative for loss, rmse and mae

seed: 0  # decides the initial weights, the order of batches and the dropout masks
seeds: 1  # how many seeds to train, counting up from seed
ensemble: false  # true: score the average of the seeds' predictions instead of each seed
baselines: false  # true: also train scikit-learn's models on the same splits
importance: false  # true: show which columns matter
mode: matched  # or native: each framework's own defaults and training loop
precision: float64  # or float32
threads: 1
device: cpu  # or cuda, for torch and jax. [cpu,cuda] trains them on both, and compares the runs
figures: true  # false: draw only the comparison figure. all: draw for every job of a sweep
rerun: false  # true: a sweep trains its finished jobs again
results: results

name: null  # of the runs in MLflow. null: the implementation and the overrides
tags: {}  # for the runs in MLflow, as in +tags.team=vision
mlflow_experiment: ${oc.env:MLFLOW_EXPERIMENT_NAME,null}  # null: the data set's name
