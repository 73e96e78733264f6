# What the harness knows about this implementation: see lockstep/core/implementations.py.
title: JAX
order: 4
requires: [jax, flax, optax]
line: {color: "#882255", width: 1.0, dashes: dashdot}
export_suffixes: [.msgpack]
baseline: jitted step
cache_variable: JAX_COMPILATION_CACHE_DIR
cuda_color: "#e69f00"
