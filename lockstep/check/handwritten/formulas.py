"""The standard formulas for activations and losses. Most of them come from `scratch_impl`."""

import math

import numpy as np

from lockstep.check.handwritten.config import LayerConfig, ReferenceConfig
from lockstep_spec import Array
from scratch_impl.activations import ACTIVATIONS
from scratch_impl.losses import log_softmax

# With its canonical output activation, a loss has the derivative a - y with respect to the logits.
CANONICAL_OUTPUTS = {"binary_crossentropy": "sigmoid", "crossentropy": "softmax"}
GELU_SCALE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def activate(layer: LayerConfig, z: Array) -> Array:
    """Apply the layer's activation."""
    match layer.activation:
        case "softmax":
            return softmax(z)
        case "leaky_relu":
            return np.where(z > 0, z, layer.negative_slope * z)
        case "gelu_tanh":
            return z * (1 + np.tanh(GELU_SCALE * (z + GELU_CUBIC * z**3))) / 2
    return ACTIVATIONS[layer.activation][0](z)


def activation_backward(layer: LayerConfig, d_a: Array, z: Array, a: Array) -> Array:
    """Turn the gradient of the activation's output `a` into the gradient of its input `z`."""
    match layer.activation:
        case "softmax":
            return a * (d_a - (d_a * a).sum(axis=1, keepdims=True))
        case "leaky_relu":
            return d_a * np.where(z > 0, 1, layer.negative_slope)
        case "gelu_tanh":
            tanh = np.tanh(GELU_SCALE * (z + GELU_CUBIC * z**3))
            inner_slope = GELU_SCALE * (1 + 3 * GELU_CUBIC * z**2)
            return d_a * (1 + tanh + z * (1 - tanh**2) * inner_slope) / 2
    return d_a * ACTIVATIONS[layer.activation][1](z, a)


def softmax(z: Array) -> Array:
    return np.exp(log_softmax(z))


def loss_derivative(config: ReferenceConfig, a: Array, y: Array) -> Array:
    """Return the derivative of each row's loss with respect to the network's outputs."""
    match config.loss:
        case "crossentropy":
            return -y / a
        case "binary_crossentropy":
            derivative = (a - y) / (a * (1 - a))
        case "mse":
            derivative = 2 * (a - y)
        case "mae":
            derivative = np.sign(a - y)
        case _:
            derivative = np.clip(a - y, -1, 1)
    return derivative / y.shape[1]


def has_canonical_output(config: ReferenceConfig) -> bool:
    return CANONICAL_OUTPUTS.get(config.loss) == config.layers[-1].activation


def canonical_error(config: ReferenceConfig, a: Array, y: Array) -> Array:
    """Return the derivative of each row's cross-entropy with respect to the logits."""
    return (a - y) / (y.shape[1] if config.loss == "binary_crossentropy" else 1)
