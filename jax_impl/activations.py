"""Flax's activation functions, keyed by the names in Lockstep's config."""

from collections.abc import Callable
from functools import partial

import jax
from flax import linen as nn


def leaky_relu(z: jax.Array, negative_slope: float = 0.01) -> jax.Array:
    """Return what `nn.leaky_relu` does. At exactly 0 its slope is 1, and this one's is the leak."""
    return jax.numpy.where(z > 0, z, negative_slope * z)


ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "linear": lambda z: z,
    "sigmoid": nn.sigmoid,
    "tanh": nn.tanh,
    "relu": nn.relu,
    "leaky_relu": leaky_relu,
    "elu": nn.elu,
    "silu": nn.silu,
    "gelu": partial(nn.gelu, approximate=False),  # by default it is an approximation with tanh
    "softplus": nn.softplus,
}
