"""The network in JAX, with Flax's layers and Optax's losses and optimizers."""
