"""Activations. Each is a pair of formulas: the function a = f(z), and its slope f'(z).

A slope receives both z and a, because some are simpler in terms of one and some of the other. Where
f has a kink, as ReLU does at 0, the slope is the one to the left, as in PyTorch.
"""

import math
from collections.abc import Callable

import numpy as np

from lockstep_spec import Array
from scratch_impl.base import Layer

Function = Callable[[Array], Array]
Slope = Callable[[Array, Array], Array]
Formulas = tuple[Function, Slope]


class Activation(Layer):
    """Applies a function to each element."""

    def __init__(self, function: Function, slope: Slope) -> None:
        self.function, self.slope = function, slope

    def forward(self, z: Array) -> Array:
        self.z, self.a = z, self.function(z)
        return self.a

    def backward(self, d_a: Array) -> Array:
        return d_a * self.slope(self.z, self.a)


def sigmoid(z: Array) -> Array:
    """Return 1 / (1 + e^-z). Where z < 0 this uses e^z / (1 + e^z), which cannot overflow."""
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))


def normal_cdf(z: Array) -> Array:
    """Return the standard normal distribution function at z."""
    values = (z / math.sqrt(2)).ravel().tolist()
    erf = np.fromiter(map(math.erf, values), z.dtype, z.size)  # NumPy has no erf of its own
    return (1 + erf.reshape(z.shape)) / 2


def normal_pdf(z: Array) -> Array:
    """Return the standard normal density at z."""
    return np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


def leaky_relu(negative_slope: float) -> Formulas:
    """Return the formulas of a leaky ReLU that has the given slope below 0."""
    return (
        lambda z: np.where(z > 0, z, negative_slope * z),
        lambda z, a: np.where(z > 0, np.ones_like(z), negative_slope),
    )


ACTIVATIONS: dict[str, Formulas] = {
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
    "leaky_relu": leaky_relu(negative_slope=0.01),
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
