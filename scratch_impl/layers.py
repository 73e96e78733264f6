"""Layers, each with its backward pass directly under its forward pass.

`forward` maps inputs to outputs, and keeps what `backward` will need. `backward` is the chain
rule: from the loss's derivative by the outputs, it gives the derivative by the inputs.
Throughout, `d_name` is the derivative of the loss by `name`, and has the same shape.
"""

import numpy as np

from lockstep_spec import Array, Tensors


class Layer:
    def __init__(self) -> None:
        self.weights: Tensors = {}
        self.gradients: Tensors = {}  # by each weight, from the latest backward pass
        self.statistics: Tensors = {}  # learnt too, but not by descent

    def forward(self, x: Array, /) -> Array:
        raise NotImplementedError

    def backward(self, d_output: Array, /) -> Array:
        raise NotImplementedError

    def predict(self, x: Array) -> Array:
        """The forward pass outside training. For most layers it is the same."""
        return self.forward(x)


class Dense(Layer):
    """z = x W + b"""

    def __init__(self, inputs: int, outputs: int, has_bias: bool, dtype: str) -> None:
        super().__init__()
        self.weights["weight"] = np.zeros((inputs, outputs), dtype)
        if has_bias:
            self.weights["bias"] = np.zeros(outputs, dtype)

    def forward(self, x: Array) -> Array:
        self.x = x  # (rows, inputs)
        return x @ self.weights["weight"] + self.weights.get("bias", 0)  # (rows, outputs)

    def backward(self, d_z: Array) -> Array:
        # Every row used the same W and b, so both add up over the rows. The loss has already
        # divided d_z by their number.
        self.gradients["weight"] = self.x.mT @ d_z  # (inputs, rows) @ (rows, outputs)
        if "bias" in self.weights:
            self.gradients["bias"] = d_z.sum(axis=-2)  # (outputs,)
        return d_z @ self.weights["weight"].mT  # (rows, outputs) @ (outputs, inputs)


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

    def __init__(self, width: int, dtype: str) -> None:
        super().__init__()
        self.weights = {"weight": np.ones(width, dtype), "bias": np.zeros(width, dtype)}

    def forward(self, z: Array) -> Array:
        self.mean, self.variance = self.average(z), z.var(self.axis, keepdims=True)
        return self.normalise(z, self.mean, self.variance)

    def normalise(self, z: Array, mean: Array, variance: Array) -> Array:
        self.std = np.sqrt(variance + self.eps)
        self.u = (z - mean) / self.std
        return self.weights["weight"] * self.u + self.weights["bias"]

    def backward(self, d_output: Array) -> Array:
        self.gradients["weight"] = (d_output * self.u).sum(axis=-2)
        self.gradients["bias"] = d_output.sum(axis=-2)
        d_u = d_output * self.weights["weight"]
        # z reaches u three ways: directly, through the mean, and through the variance.
        return (d_u - self.average(d_u) - self.u * self.average(d_u * self.u)) / self.std

    def average(self, values: Array) -> Array:
        return values.mean(self.axis, keepdims=True)


class BatchNorm(LayerNorm):
    """The same down each column. A prediction must not depend on the other rows, so it uses
    running averages of the training batches' means and variances."""

    axis = -2
    momentum = 0.1

    def __init__(self, width: int, dtype: str) -> None:
        super().__init__(width, dtype)
        self.running_mean, self.running_var = np.zeros(width, dtype), np.ones(width, dtype)
        self.statistics = {"running_mean": self.running_mean, "running_var": self.running_var}

    def forward(self, z: Array) -> Array:
        output, rows = super().forward(z), z.shape[-2]
        unbiased = self.variance * rows / (rows - 1)
        self.running_mean += self.momentum * (self.mean.squeeze(-2) - self.running_mean)
        self.running_var += self.momentum * (unbiased.squeeze(-2) - self.running_var)
        return output

    def predict(self, z: Array) -> Array:
        return self.normalise(z, self.running_mean, self.running_var)


NORMS = {"batch": BatchNorm, "layer": LayerNorm}
