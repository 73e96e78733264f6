# What the harness knows about this implementation: see lockstep/core/implementations.py.
order: 2
requires: [keras, tensorflow]
line: {color: "#d55e00", width: 2.8, dashes: dashed}
export_suffixes: [.keras]
baseline: model.fit
constants: {norm_eps: 1.0e-3, leak: 0.2}
conventions:
  initial weights: glorot
  initial biases: zeros
  initial embeddings: uniform in ±0.05
  a repeated word's gradients are: squared, then added
  initial recurrent weights: orthogonal
  LSTM biases: one, with the forget gate's at 1
  rows are shuffled: once
  dropout masks: Keras' RNG
  BatchNorm's weight of a new batch: 0.01
  running variance: biased
  bias before BatchNorm: kept
  last batch of 1 row: kept
  eps: 1.0e-7
  Adam's eps is added: before bias correction
  weight decay: 0.004
  RMSprop's eps is added: inside the square root
  rho: 0.9
  learning rate is applied: before momentum
  clipping divides by: the norm
