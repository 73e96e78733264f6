# What the docs of commit 8da1974 name, listed from reading them. Take no entry out.

# Each import path, with the attributes that it must have and the parameters that it must take.
names:
  lockstep:run: {keywords: [data, target, quiet]}
  lockstep.errors:BadInput:
  lockstep.errors:LockstepError:
  lockstep.testing:assert_matches: {positional: [file, port], keywords: [conventions]}
  scratch_impl:Model:
    positional: [sizes, activation, loss, optimizer]
    keywords: [norm, dropout, l1, l2, init, seed]
    attributes: [weights]
  scratch_impl:Model.fit: {positional: [x, y, epochs, rate]}
  scratch_impl:Model.predict: {positional: [x]}
  scratch_impl.model:Model:
  scratch_impl.activations:ACTIVATIONS:
  scratch_impl.trainer:ScratchTrainer:
    positional: [spec, stack]
    attributes: [stacks, load, state, train, trace, update, outputs, epoch]
  scratch_impl.trainer:ScratchTrainer.gradients: {positional: [x, y]}

  # The docs link to the source of these as the interface of a fourth implementation.
  lockstep_spec:Trainer: {attributes: [load, state, train, trace, update, outputs]}
  lockstep_spec.trainer:Trainer:
  lockstep_spec:Array:
  lockstep_spec:Tensors:
  lockstep_spec:State:
    positional: [step, weights, moments, statistics]
    attributes: [tensors, of, map, astype]
  lockstep_spec:Batch: {positional: [x, y, rate, masks, batch_size]}
  lockstep_spec:Steps: {positional: [x, y, sizes, rates, masks, batch_size], attributes: [of]}
  lockstep_spec:Record: {positional: [outputs, loss, gradients, state]}
  lockstep_spec:Spec: {positional: [network, optimizer, precision, l1, l2, class_weights]}
  lockstep_spec:Network:
    attributes:
      [sizes, activations, loss, norm, dropout, layers, weight_shapes, statistic_shapes, parameters]
  # This was the constructor. CHANGELOG.md has the upgrade step, and those for `layers` and `masks`.
  lockstep_spec:Network.dense: {positional: [sizes, activations, loss, norm, dropout]}
  lockstep_spec:Optimizer:
    positional: [name, momentum, beta1, beta2, rho, eps, weight_decay, clip_norm]
    attributes: [moments]
  lockstep_spec:Schedule:
    positional: [epochs, batch_size, rate, shuffle, seed, init, bias_init, decay]
    keywords: [step_epochs, step_factor, warmup_epochs]
  lockstep_spec:Plan:
    positional: [spec, schedule, x, y]
    attributes: [initial_state, steps, blocks]
  lockstep_spec.stack:
  lockstep_spec.native:AfterEpoch:
  lockstep_spec.native:Fitted: {positional: [outputs, weights]}
  scratch_impl.native:fit: {positional: [spec, schedule, x, y, after_epoch]}

  # The README links to this implementation as an example, and it imports the other two.
  lockstep.examples.wrong_gradient:TutorialTrainer:
  scratch_impl.activations:Activation: {keywords: [slope]}
  scratch_impl.activations:sigmoid:

  # Every stored MLflow model imports this from the installed Lockstep.
  lockstep.models.model:Model: {attributes: [load, predict]}

frameworks:
  keras:
    - keras_impl.activations:ACTIVATIONS
    - keras_impl.trainer:KerasTrainer
    - keras_impl.native:fit
  torch:
    - torch_impl.activations:ACTIVATIONS
    - torch_impl.trainer:TorchTrainer
    - torch_impl.native:fit

options:
  lockstep: [-m, --cfg, --config-dir]
  lockstep bench: [-m, --repeats, --json]
  lockstep check: [--template, --json, --timeout]
  lockstep export: [--out, --inputs]
  lockstep predict:
    [--out, --results, --sheet, --encoding, --separator, --skip, --header, --decimal, --dates, --missing]
  lockstep report: [--results, --out, --csv]
  lockstep ui: [--results, --port]

# Each entry is one command line. Together they set every documented key.
settings:
  - {impl: keras, dataset: wine, model: mlp, optimizer: adamw, mode: matched, seed: 3, seeds: 2,
     ensemble: true, importance: true, baselines: true, rerun: true, precision: float32, threads: 2,
     figures: false, results: elsewhere, compare.metric: f1, compare.margin: 0.02,
     model.hidden: [8, 4], model.activation: [elu, silu], model.norm: batch, model.dropout: 0.25,
     model.init: he, model.bias_init: normal, model.loss: crossentropy, optimizer.lr: 0.5,
     optimizer.beta1: 0.8, optimizer.beta2: 0.9, optimizer.eps: 0.001, optimizer.weight_decay: 0.1,
     train.epochs: 30, train.batch_size: 16, train.shuffle: false, train.patience: 3,
     train.keep: last, train.monitor: error, train.checkpoints: 8, train.target_loss: 0.1,
     train.l1: 0.01, train.l2: 0.02, train.clip_norm: 1.5, train.class_weight: balanced,
     train.schedule: step, train.step_epochs: 5, train.step_factor: 0.1, train.warmup_epochs: 2,
     split.skip: 1, split.undersample: true, split.kind: cv, split.folds: 3, split.repeats: 2,
     split.validation: 0.2, split.stratify: false, split.seed: 4, preprocess.categories: ordinal,
     preprocess.scale: robust, preprocess.mark_missing: true, preprocess.pieces: 4,
     preprocess.clip: 3}
  - {dataset: file, dataset.path: /project/table.csv, dataset.target: Churn,
     dataset.task: classification, dataset.positive: left, dataset.drop: [a], dataset.keep: [b],
     dataset.categorical: [c], dataset.numeric: [d], dataset.missing: [gone], dataset.sheet: First,
     dataset.encoding: cp1250, dataset.separator: semicolon, dataset.skip: [1, 3],
     dataset.header: true, dataset.decimal: comma, dataset.dates: day_first, dataset.name: mine,
     split.group: patient, split.test: 0.3, optimizer: rmsprop, optimizer.rho: 0.9,
     model.activation: leaky_relu, model.init: uniform, model.bias_init: uniform,
     model.loss: binary_crossentropy, train.class_weight: [1, 3], train.batch_size: null,
     train.schedule: cosine, preprocess.scale: minmax, compare.metric: auc}
  - {dataset: diabetes, optimizer: nesterov, optimizer.momentum: 0.5, model.activation: softplus,
     model.init: normal, model.loss: huber, split.kind: ordered, preprocess.scale: none,
     compare.metric: r2}
  - {experiment: linear_neuron, optimizer: momentum, model.loss: mae, compare.metric: mae}
  - {experiment: churn_sequential, dataset: breast_cancer, model.activation: linear,
     model.init: zeros, compare.metric: loss}
