"""The network in JAX, with Flax's layers and Optax's losses and optimizers."""

import jax

# Without this, JAX rounds every float64 array to float32. A float32 network stays in float32.
jax.config.update("jax_enable_x64", True)
