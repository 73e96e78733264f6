"""The layers that Flax lacks, and those of its layers that need a small change.

An image is (rows, height, width, channels), as in Lockstep. A sequence is (rows, length, width),
and `real_tokens` is (rows, length): False after a text's last token.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn


class Dense(nn.Dense):
    """Flax's dense layer, without the check of its weights' shapes.

    That check traces the initialiser, which takes as long as the rest of a small network's step.
    """

    @nn.nowrap
    def param(self, name: str, *arguments: Any, **options: Any) -> Any:
        if self.has_variable("params", name):
            return self.get_variable("params", name)
        return super().param(name, *arguments, **options)


class BatchNorm(nn.BatchNorm):
    """BatchNorm whose running variance is unbiased, as PyTorch's is. Flax's is not."""

    def __call__(self, x: jax.Array, real_rows: jax.Array | None = None) -> jax.Array:  # type: ignore[override]
        if self.use_running_average or self.is_initializing():
            return super().__call__(x)
        if real_rows is None:
            real_rows = jnp.ones(len(x), bool)
        count = real_rows.sum(dtype=x.dtype) * math.prod(x.shape[1:-1])
        # Starting from 0, Flax leaves only the batch's share in the running variance.
        before: jax.Array = self.get_variable("batch_stats", "var")
        self.put_variable("batch_stats", "var", jnp.zeros_like(before))
        y = super().__call__(x, mask=real_rows.reshape(-1, *[1] * (x.ndim - 1)))
        share = self.get_variable("batch_stats", "var") * count / (count - 1)
        self.put_variable("batch_stats", "var", self.momentum * before + share)
        return y


class Positions(nn.Embed):
    """Adds a learned vector for each position."""

    def __call__(self, x: jax.Array) -> jax.Array:
        return x + self.embedding[: x.shape[1]]


def mean(x: jax.Array, real_tokens: jax.Array) -> jax.Array:
    """Return the mean of the vectors of each text's real tokens."""
    return x.mean(axis=1, where=real_tokens[..., None])


def last(x: jax.Array, real_tokens: jax.Array) -> jax.Array:
    """Return the vector of each text's last real token."""
    return x[jnp.arange(len(x)), real_tokens.sum(axis=1) - 1]
