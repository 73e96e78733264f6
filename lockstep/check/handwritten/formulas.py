"""The right formulas. They are `scratch_impl`'s, with the settings that frameworks add."""

import math

import numpy as np

from lockstep.check.handwritten.config import Layer, ReferenceConfig
from lockstep_spec import Array
from scratch_impl.activations import ACTIVATIONS
from scratch_impl.losses import log_softmax

NATURAL_OUTPUTS = {"binary_crossentropy": "sigmoid", "crossentropy": "softmax"}
GELU = (math.sqrt(2 / math.pi), 0.044715)


def activate(layer: Layer, z: Array) -> Array:
    match layer.activation:
        case "softmax":
            return softmax(z)
        case "leaky_relu":
            return np.where(z > 0, z, layer.leak * z)
        case "elu":
            return np.where(z > 0, 1, layer.alpha) * ACTIVATIONS["elu"][0](z)
        case "gelu_tanh":
            return z * (1 + np.tanh(GELU[0] * (z + GELU[1] * z**3))) / 2
    return ACTIVATIONS[layer.activation][0](z)


def back_through(layer: Layer, d_a: Array, z: Array, a: Array) -> Array:
    """From the derivative by an activation's output to that by its input."""
    match layer.activation:
        case "softmax":
            return a * (d_a - (d_a * a).sum(axis=1, keepdims=True))
        case "leaky_relu":
            return d_a * np.where(z > 0, 1, layer.leak)
        case "elu":
            return d_a * np.where(z > 0, 1, a + layer.alpha)
        case "gelu_tanh":
            inner = np.tanh(GELU[0] * (z + GELU[1] * z**3))
            return d_a * (1 + inner + z * (1 - inner**2) * GELU[0] * (1 + 3 * GELU[1] * z**2)) / 2
    return d_a * ACTIVATIONS[layer.activation][1](z, a)


def softmax(z: Array) -> Array:
    return np.exp(log_softmax(z))


def loss_slope(recipe: ReferenceConfig, a: Array, y: Array) -> Array:
    """The derivative of each row's loss by the network's outputs."""
    match recipe.loss:
        case "crossentropy":
            return -y / a
        case "binary_crossentropy":
            slope = (a - y) / (a * (1 - a))
        case "mse":
            slope = 2 * (a - y)
        case "mae":
            slope = np.sign(a - y)
        case _:
            slope = np.clip(a - y, -recipe.delta, recipe.delta)
    return slope / y.shape[1]


def has_natural_output(recipe: ReferenceConfig) -> bool:
    """Whether the loss and the last activation together have the derivative a - y."""
    return NATURAL_OUTPUTS.get(recipe.loss) == recipe.layers[-1].activation


def natural_error(recipe: ReferenceConfig, a: Array, y: Array) -> Array:
    return (a - y) / (y.shape[1] if recipe.loss == "binary_crossentropy" else 1)
