"""Layers, each with its backward pass directly under its forward pass.

`forward` maps inputs to outputs, and keeps what `backward` will need. `backward` is the chain
rule: from the loss's derivative by the outputs, it gives the derivative by the inputs.
Throughout, `d_name` is the derivative of the loss by `name`, and has the same shape.
"""

from typing import Protocol

import numpy as np

from lockstep_spec import Array, Tensors


class Layer(Protocol):
    def forward(self, x: Array, /) -> Array: ...

    def backward(self, d_output: Array, /) -> Array: ...


class Dense:
    """z = x W + b"""

    def __init__(self, inputs: int, outputs: int, dtype: str) -> None:
        self.weights: Tensors = {
            "weight": np.zeros((inputs, outputs), dtype),
            "bias": np.zeros(outputs, dtype),
        }
        self.gradients: Tensors = {}

    def forward(self, x: Array) -> Array:
        self.x = x  # (rows, inputs)
        return x @ self.weights["weight"] + self.weights["bias"]  # (rows, outputs)

    def backward(self, d_z: Array) -> Array:
        # Every row used the same W and b, so both add up over the rows. The loss has already
        # divided d_z by their number.
        self.gradients["weight"] = self.x.mT @ d_z  # (inputs, rows) @ (rows, outputs)
        self.gradients["bias"] = d_z.sum(axis=-2)  # (outputs,)
        return d_z @ self.weights["weight"].mT  # (rows, outputs) @ (outputs, inputs)


class Linear:
    """a = z"""

    def forward(self, z: Array) -> Array:
        return z

    def backward(self, d_a: Array) -> Array:
        return d_a


class Sigmoid:
    """a = 1 / (1 + e^-z)"""

    def forward(self, z: Array) -> Array:
        self.a = sigmoid(z)
        return self.a

    def backward(self, d_a: Array) -> Array:
        return d_a * self.a * (1 - self.a)


class Tanh:
    """a = tanh(z)"""

    def forward(self, z: Array) -> Array:
        self.a = np.tanh(z)
        return self.a

    def backward(self, d_a: Array) -> Array:
        return d_a * (1 - self.a**2)


class ReLU:
    """a = max(z, 0). At exactly 0 the slope is taken as 0, as in Keras and PyTorch."""

    def forward(self, z: Array) -> Array:
        self.z = z
        return np.maximum(z, 0)

    def backward(self, d_a: Array) -> Array:
        return d_a * (self.z > 0)


def sigmoid(z: Array) -> Array:
    """1 / (1 + e^-z), with both parts multiplied by e^z where z < 0, so that nothing overflows."""
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))


ACTIVATIONS: dict[str, type[Layer]] = {
    "linear": Linear,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
    "relu": ReLU,
}
