"""Layers, each with its backward pass directly under its forward pass.

`forward` maps inputs to outputs, and keeps what `backward` will need. `backward` is the chain
rule: from the loss's derivative by the outputs, it gives the derivative by the inputs, and writes
those by the layer's weights into the arrays that it was given for them.
Throughout, `d_name` is the derivative of the loss by `name`, and has the same shape.

Axes are counted from the end: -2 is the rows and -1 the columns. With one more axis in front of
every array, the same formulas then train a stack of networks at once.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from lockstep_spec import Array, Tensors

ones = lru_cache(maxsize=8)(np.ones)


class Layer:
    def forward(self, x: Array, /) -> Array:
        raise NotImplementedError

    def backward(self, d_output: Array, /) -> Array:
        raise NotImplementedError

    def predict(self, x: Array) -> Array:
        """The forward pass outside training. For most layers it is the same."""
        return self.forward(x)


class Dense(Layer):
    """z = x W + b"""

    def __init__(self, weights: Tensors, gradients: Tensors, is_first: bool) -> None:
        self.weight, self.d_weight = weights["weight"], gradients["weight"]  # (inputs, outputs)
        self.has_bias, self.is_first = "bias" in weights, is_first
        if self.has_bias:
            self.bias, self.d_bias = as_row(weights["bias"]), gradients["bias"]
        # Both are the product `a @ b`. The first is quicker to call, and the second takes stacks.
        self.dot: Callable[..., Array] = np.ndarray.dot if self.weight.ndim == 2 else np.matmul

    def forward(self, x: Array) -> Array:
        self.x = x  # (rows, inputs)
        z = self.dot(x, self.weight)  # (rows, outputs)
        if self.has_bias:
            z += self.bias
        return z

    def backward(self, d_z: Array) -> Array:
        # Every row used the same W and b, so both add up over the rows. The loss has already
        # divided d_z by their number. A bias is a weight on an input that is always 1.
        self.dot(self.x.mT, d_z, out=self.d_weight)  # (inputs, rows) @ (rows, outputs)
        if self.has_bias:
            self.dot(ones(d_z.shape[-2], d_z.dtype), d_z, out=self.d_bias)
        if self.is_first:
            return d_z  # no layer is left that would use the derivative by x
        return self.dot(d_z, self.weight.mT)  # (rows, outputs) @ (outputs, inputs)


class Dropout(Layer):
    """Each step brings a mask: 0 for a dropped unit, and 1 / (1 - dropout) for the others. That
    keeps the expected output as it was, so predicting needs no mask."""

    mask: Array

    def forward(self, a: Array) -> Array:
        return a * self.mask

    def backward(self, d_output: Array) -> Array:
        return d_output * self.mask

    def predict(self, a: Array) -> Array:
        return a


class LayerNorm(Layer):
    """weight * u + bias, where u = (z - mean) / std has mean 0 and variance 1 along each row."""

    axis = -1
    eps = 1e-5

    def __init__(self, weights: Tensors, gradients: Tensors) -> None:
        self.weight, self.d_weight = as_row(weights["weight"]), gradients["weight"]
        self.bias, self.d_bias = as_row(weights["bias"]), gradients["bias"]

    def forward(self, z: Array) -> Array:
        self.mean = self.average(z)
        self.variance = self.average((z - self.mean) ** 2)
        return self.normalise(z, self.mean, self.variance)

    def normalise(self, z: Array, mean: Array, variance: Array) -> Array:
        self.std = np.sqrt(variance + self.eps)
        self.u = (z - mean) / self.std
        return self.weight * self.u + self.bias

    def backward(self, d_output: Array) -> Array:
        self.d_weight[...] = (d_output * self.u).sum(axis=-2)
        self.d_bias[...] = d_output.sum(axis=-2)
        d_u = d_output * self.weight
        # z reaches u three ways: directly, through the mean, and through the variance.
        return (d_u - self.average(d_u) - self.u * self.average(d_u * self.u)) / self.std

    def average(self, values: Array) -> Array:
        return values.sum(self.axis, keepdims=True) / values.shape[self.axis]


class BatchNorm(LayerNorm):
    """The same down each column. A prediction must not depend on the other rows, so it uses
    running averages of the training batches' means and variances."""

    axis = -2
    momentum = 0.1

    def __init__(self, weights: Tensors, gradients: Tensors, statistics: Tensors) -> None:
        super().__init__(weights, gradients)
        self.running_mean = as_row(statistics["running_mean"])
        self.running_var = as_row(statistics["running_var"])

    def forward(self, z: Array) -> Array:
        output, rows = super().forward(z), z.shape[-2]
        unbiased = self.variance * rows / (rows - 1)
        self.running_mean += self.momentum * (self.mean - self.running_mean)
        self.running_var += self.momentum * (unbiased - self.running_var)
        return output

    def predict(self, z: Array) -> Array:
        return self.normalise(z, self.running_mean, self.running_var)


def as_row(vector: Array) -> Array:
    """The same memory, shaped (1, width), so that it applies to every row of a batch."""
    return vector[..., None, :]
