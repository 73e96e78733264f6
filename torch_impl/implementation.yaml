# What the harness knows about this implementation: see lockstep/core/implementations.py.
title: PyTorch
order: 3
requires: [torch]
line: {color: "#222222", width: 1.4, dashes: dotted}
export_suffixes: [.pt, .pth]
baseline: DataLoader loop
conventions: {}
