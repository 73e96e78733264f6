"""Mistakes that people make with Flax's layers for images and texts."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from faults.in_jax import with_builder
from jax_impl.network import BUILDERS
from lockstep_spec import layers as specs


def pool_with_the_means_gradient(node, context):
    largest, mean = (BUILDERS[pool](node, context) for pool in (specs.MaxPool, specs.AvgPool))
    return lambda x: mean(x) + jax.lax.stop_gradient(largest(x) - mean(x))


def circular_convolution(node, context):
    kernel = (node.spec.kernel,) * 2
    return nn.Conv(node.spec.filters, kernel, 1, "CIRCULAR", use_bias=node.has_bias, name=node.name)


def reversed_gru(node, context):
    cell = nn.GRUCell(node.spec.units, param_dtype=jnp.float64, name=node.name)
    return nn.RNN(cell, reverse=True, keep_order=True)


def frozen_embedding(node, context):
    return lambda x: jax.lax.stop_gradient(BUILDERS[specs.Embedding](node, context)(x))


PoolsWithTheMeansGradient = with_builder(specs.MaxPool, pool_with_the_means_gradient)
PadsCircularly = with_builder(specs.Conv2d, circular_convolution)
ReadsBackwards = with_builder(specs.GRU, reversed_gru)
StopsTheEmbeddingsGradient = with_builder(specs.Embedding, frozen_embedding)
