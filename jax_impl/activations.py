"""Flax's activation functions, keyed by the names in Lockstep's config."""

import math
from collections.abc import Callable

import jax
from flax import linen as nn


def leaky_relu(z: jax.Array, negative_slope: float = 0.01) -> jax.Array:
    """Return what `nn.leaky_relu` does. At exactly 0 its slope is 1, and this one's is the leak."""
    return jax.numpy.where(z > 0, z, negative_slope * z)


def gelu(z: jax.Array) -> jax.Array:
    """Return GELU by PyTorch's formula, which rounds to exactly 0 below about -8.4.

    The exact form of `nn.gelu` gives tiny numbers there, which can fall on either side of a later
    layer's kink. Its default form is an approximation with tanh.
    """
    return z * (1 + jax.lax.erf(z / math.sqrt(2))) / 2


ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "linear": lambda z: z,
    "sigmoid": nn.sigmoid,
    "tanh": nn.tanh,
    "relu": nn.relu,
    "leaky_relu": leaky_relu,
    "elu": nn.elu,
    "silu": nn.silu,
    "gelu": gelu,
    "softplus": nn.softplus,
}
