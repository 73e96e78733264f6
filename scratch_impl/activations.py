"""Activations. Each is a pair of formulas: a = f(z), and the slope f'(z).

A slope is given both z and a, since some are simpler in one and some in the other. At a kink it is
the slope to the left, as in PyTorch.
"""

import math
from collections.abc import Callable

import numpy as np

from lockstep_spec import Array
from scratch_impl.layers import Layer


class Activation(Layer):
    def __init__(
        self, function: Callable[[Array], Array], slope: Callable[[Array, Array], Array]
    ) -> None:
        self.function, self.slope = function, slope

    def forward(self, z: Array) -> Array:
        self.z, self.a = z, self.function(z)
        return self.a

    def backward(self, d_a: Array) -> Array:
        return d_a * self.slope(self.z, self.a)


def sigmoid(z: Array) -> Array:
    """1 / (1 + e^-z), with both parts multiplied by e^z where z < 0, so that nothing overflows."""
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))


def normal_cdf(z: Array) -> Array:
    values = (z / math.sqrt(2)).ravel().tolist()
    erf = np.fromiter(map(math.erf, values), z.dtype, z.size)  # NumPy has no erf of its own
    return (1 + erf.reshape(z.shape)) / 2


def normal_pdf(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "linear": (
        lambda z: z,
        lambda z, a: np.ones_like(z),
    ),
    "sigmoid": (
        sigmoid,
        lambda z, a: a * (1 - a),
    ),
    "tanh": (
        np.tanh,
        lambda z, a: 1 - a**2,
    ),
    "relu": (
        lambda z: np.maximum(z, 0.0),
        lambda z, a: np.sign(a),  # 1 where z > 0, and otherwise 0
    ),
    "leaky_relu": (
        lambda z: np.where(z > 0, z, 0.01 * z),
        lambda z, a: np.where(z > 0, np.ones_like(z), 0.01),
    ),
    "elu": (
        lambda z: np.maximum(z, 0) + np.expm1(np.minimum(z, 0)),  # z, or e^z - 1 below 0
        lambda z, a: np.exp(np.minimum(z, 0)),
    ),
    "silu": (  # also called swish
        lambda z: z * sigmoid(z),
        lambda z, a: sigmoid(z) + a * sigmoid(-z),
    ),
    "gelu": (
        lambda z: z * normal_cdf(z),
        lambda z, a: normal_cdf(z) + z * normal_pdf(z),
    ),
    "softplus": (
        lambda z: np.logaddexp(0, z),  # log(1 + e^z)
        lambda z, a: sigmoid(z),
    ),
}
