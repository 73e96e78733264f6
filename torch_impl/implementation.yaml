# What the harness knows about this implementation: see lockstep/core/implementations.py.
order: 3
requires: [torch]
line: {color: "#222222", width: 1.4, dashes: dotted}
export_suffixes: [.pt, .pth]
baseline: DataLoader loop
cuda_color: "#0072b2"
conventions:
  initial weights: uniform in ±1/sqrt(fan_in)
  initial biases: uniform in ±1/sqrt(fan_in)
  initial embeddings: N(0, 1)
  initial recurrent weights: uniform in ±1/sqrt(units)
  LSTM biases: two
  dropout masks: PyTorch's RNG
  softplus above 20: returns its input
  bias before BatchNorm: kept
  last batch of 1 row: dropped
  weighted loss is divided by: sum of weights
