"""Mistakes that people make with Flax's layers for images and texts."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from faults.in_jax import with_builder
from jax_impl.network import BUILDERS
from lockstep_spec import layers as specs


def max_of_windows(node, context):
    """Pool with `jnp.max`, which shares the gradient out among equal values. The stride is 1."""
    (height, width, _), places = node.output.axes, range(node.spec.size)
    windows = [(slice(i, i + height), slice(j, j + width)) for i in places for j in places]
    return lambda x: jnp.stack([x[:, rows, columns] for rows, columns in windows]).max(axis=0)


def circular_convolution(node, context):
    kernel = (node.spec.kernel,) * 2
    return nn.Conv(node.spec.filters, kernel, 1, "CIRCULAR", use_bias=node.has_bias, name=node.name)


def reversed_gru(node, context):
    cell = nn.GRUCell(node.spec.units, param_dtype=jnp.float64, name=node.name)
    return nn.RNN(cell, reverse=True, keep_order=True)


def frozen_embedding(node, context):
    return lambda x: jax.lax.stop_gradient(BUILDERS[specs.Embedding](node, context)(x))


SharesOutTies = with_builder(specs.MaxPool, max_of_windows)
PadsCircularly = with_builder(specs.Conv2d, circular_convolution)
ReadsBackwards = with_builder(specs.GRU, reversed_gru)
StopsTheEmbeddingsGradient = with_builder(specs.Embedding, frozen_embedding)
