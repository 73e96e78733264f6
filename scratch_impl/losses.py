"""Losses. Each takes the last layer's output z and the targets y, both (rows, outputs), and
returns the mean loss and its derivative by z.

The cross-entropies start from logits, not probabilities: a probability can round to 0, whose
logarithm is infinite, and the derivative is simpler this way too.
"""

from collections.abc import Callable

import numpy as np

from lockstep_spec import Array
from scratch_impl.layers import sigmoid

Loss = Callable[[Array, Array], tuple[Array, Array]]


def binary_crossentropy(z: Array, y: Array) -> tuple[Array, Array]:
    """-y log(p) - (1 - y) log(1 - p) with p = sigmoid(z), which comes to log(1 + e^z) - y z."""
    count = z.shape[-2] * z.shape[-1]
    loss = (np.logaddexp(0, z) - y * z).sum(axis=(-2, -1)) / count
    d_z = (sigmoid(z) - y) / count
    return loss, d_z


def crossentropy(z: Array, y: Array) -> tuple[Array, Array]:
    """-log(p) of each row's true class, with p = softmax(z) = e^z / sum(e^z)."""
    rows = z.shape[-2]
    z = z - z.max(axis=-1, keepdims=True)  # leaves p as it is, and keeps e^z from overflowing
    log_p = z - np.log(np.exp(z).sum(axis=-1, keepdims=True))
    loss = -(y * log_p).sum(axis=(-2, -1)) / rows
    d_z = (np.exp(log_p) - y) / rows
    return loss, d_z


def mse(z: Array, y: Array) -> tuple[Array, Array]:
    """(z - y)^2, without the half that some books put in front."""
    count = z.shape[-2] * z.shape[-1]
    loss = ((z - y) ** 2).sum(axis=(-2, -1)) / count
    d_z = 2 * (z - y) / count
    return loss, d_z


LOSSES: dict[str, Loss] = {
    "binary_crossentropy": binary_crossentropy,
    "crossentropy": crossentropy,
    "mse": mse,
}
