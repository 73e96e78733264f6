# What the harness knows about this implementation: see lockstep/core/implementations.py.
order: 4
requires: [jax, flax, optax]
line: {color: "#882255", width: 1.0, dashes: dashdot}
export_suffixes: [.msgpack]
baseline: jitted step
cache_variable: JAX_COMPILATION_CACHE_DIR
cuda_color: "#e69f00"
constants: {layer_norm_eps: 1.0e-6, gelu: tanh}
conventions:
  initial weights: LeCun normal
  initial biases: zeros
  initial embeddings: N(0, 1/width)
  initial recurrent weights: orthogonal
  GRU biases: one, and a second for the candidate
  dropout masks: JAX's RNG
  BatchNorm's weight of a new batch: 0.01
  running variance: biased
  bias before BatchNorm: kept
  last batch of 1 row: kept
  weight decay: 0.0001
  RMSprop's eps is added: inside the square root
  rho: 0.9
  clipping divides by: the norm
