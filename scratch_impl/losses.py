"""Losses. Each takes the last layer's output z and the targets y, both (rows, outputs), and
returns every row's loss and its derivative by z. `MeanLoss` averages both over the batch.

The cross-entropies start from logits, not probabilities: a probability can round to 0, whose
logarithm is infinite, and the derivative is simpler this way too.
"""

import numpy as np

from lockstep_spec import Array, Spec


def binary_crossentropy(z: Array, y: Array) -> tuple[Array, Array]:
    """-y log(p) - (1 - y) log(1 - p) with p = sigmoid(z), which comes to log(1 + e^z) - y z."""
    log_total = np.logaddexp(0.0, z)
    p = np.exp(z - log_total)  # e^z / (1 + e^z)
    return log_total - y * z, p - y


def crossentropy(z: Array, y: Array) -> tuple[Array, Array]:
    """-log(p) of each row's true class, with p = softmax(z)."""
    log_p = log_softmax(z)
    return -(y * log_p).sum(axis=-1, keepdims=True), np.exp(log_p) - y


def log_softmax(z: Array) -> Array:
    """log(e^z / sum(e^z))"""
    z = z - z.max(axis=-1, keepdims=True)  # changes nothing, but keeps e^z from overflowing
    return z - np.log(np.exp(z).sum(axis=-1, keepdims=True))


def mse(z: Array, y: Array) -> tuple[Array, Array]:
    """Without the half that some books put in front."""
    return (z - y) ** 2, 2 * (z - y)


def mae(z: Array, y: Array) -> tuple[Array, Array]:
    return np.abs(z - y), np.sign(z - y)


def huber(z: Array, y: Array) -> tuple[Array, Array]:
    """Half the squared error up to an error of 1, and a straight line from there."""
    slope = np.clip(z - y, -1, 1)
    return slope * (z - y - slope / 2), slope


LOSSES = {loss.__name__: loss for loss in (binary_crossentropy, crossentropy, mse, mae, huber)}


class MeanLoss:
    """A batch's loss and its derivative by z. With class weights, a row counts as its class's."""

    def __init__(self, spec: Spec) -> None:
        self.formula = LOSSES[spec.network.loss]
        self.class_weights = np.array(spec.class_weights or (), spec.precision)

    def __call__(self, z: Array, y: Array) -> tuple[Array, Array]:
        losses, d_z = self.formula(z, y)
        if self.class_weights.size:
            classes = y.round().astype(int) if y.shape[-1] == 1 else y.argmax(-1, keepdims=True)
            losses, d_z = self.class_weights[classes] * losses, self.class_weights[classes] * d_z
        count = losses.shape[-2] * losses.shape[-1]
        return losses.sum(axis=(-2, -1)) / count, d_z / count


def penalty(weight: Array, l1: float, l2: float) -> tuple[Array, Array]:
    """Lasso and ridge: what a weight matrix adds to the loss, and to its own gradient."""
    added = (l1 * np.abs(weight) + l2 * weight**2).sum(axis=(-2, -1))
    return added, l1 * np.sign(weight) + 2 * l2 * weight
