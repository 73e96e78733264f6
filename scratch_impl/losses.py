"""Losses. Each takes the last layer's output z and the targets y, both (rows, outputs), and
returns the unreduced losses and their derivative with respect to z. `build_loss` takes the mean.

The cross-entropies take logits, not probabilities. A probability can round to 0, whose logarithm is
infinite, and the derivative is also simpler in terms of the logits.
"""

from collections.abc import Callable

import numpy as np

from lockstep_spec import Array, Spec


def binary_crossentropy(z: Array, y: Array) -> tuple[Array, Array]:
    """Return -y log(p) - (1 - y) log(1 - p), where p = sigmoid(z), and its derivative.

    The loss simplifies to log(1 + e^z) - y z.
    """
    softplus_z = np.logaddexp(0.0, z)
    p = np.exp(z - softplus_z)  # e^z / (1 + e^z)
    return softplus_z - y * z, p - y


def crossentropy(z: Array, y: Array) -> tuple[Array, Array]:
    """Return -log(p) of each row's true class, where p = softmax(z), and its derivative."""
    log_p = log_softmax(z)
    return -(y * log_p).sum(axis=-1, keepdims=True), np.exp(log_p) - y


def log_softmax(z: Array) -> Array:
    """Return log(e^z / sum(e^z)) for each row."""
    z = z - z.max(axis=-1, keepdims=True)  # the result is the same, but e^z cannot overflow
    return z - np.log(np.exp(z).sum(axis=-1, keepdims=True))


def mse(z: Array, y: Array) -> tuple[Array, Array]:
    """Return the squared error, without the 1/2 that some books include, and its derivative."""
    return (z - y) ** 2, 2 * (z - y)


def mae(z: Array, y: Array) -> tuple[Array, Array]:
    """Return the absolute error and its derivative."""
    return np.abs(z - y), np.sign(z - y)


def huber(z: Array, y: Array) -> tuple[Array, Array]:
    """Return the Huber loss, quadratic up to an error of 1 and then linear, and its derivative."""
    slope = np.clip(z - y, -1, 1)
    return slope * (z - y - slope / 2), slope


LOSSES = {loss.__name__: loss for loss in (binary_crossentropy, crossentropy, mse, mae, huber)}


def build_loss(spec: Spec) -> Callable[[Array, Array], tuple[Array, Array]]:
    """Return a function of z and y that gives a batch's mean loss and its derivative.

    With class weights, each row's loss is first multiplied by the weight of its class.
    """
    formula = LOSSES[spec.network.loss]
    class_weights = np.array(spec.class_weights, spec.precision) if spec.class_weights else None

    def mean_loss(z: Array, y: Array) -> tuple[Array, Array]:
        losses, d_z = formula(z, y)
        if class_weights is not None:
            classes = y.round().astype(int) if y.shape[-1] == 1 else y.argmax(-1, keepdims=True)
            losses, d_z = class_weights[classes] * losses, class_weights[classes] * d_z
        count = float(losses.shape[-2] * losses.shape[-1])
        total = np.add.reduce(losses, (-2, -1))  # `losses.sum`, with less overhead
        return total / count, d_z / count

    return mean_loss


def penalty(weight: Array, l1: float, l2: float, stack_axes: int = 0) -> tuple[Array, Array]:
    """Return the L1 and L2 penalty on a weight, and its derivative."""
    cost = (l1 * np.abs(weight) + l2 * weight**2).sum(axis=tuple(range(stack_axes, weight.ndim)))
    return cost, l1 * np.sign(weight) + 2 * l2 * weight
