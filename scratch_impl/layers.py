"""Layers, each with its backward pass directly under its forward pass.

Throughout, `d_name` is the derivative of the loss with respect to `name`, and has the same shape.

Axes are counted from the end: -2 is the rows of a batch and -1 its columns. With one more axis in
front of every array, the same formulas train a stack of networks at once, one for each seed. On a
first reading you can ignore stacks, and read `as_row(b)` and `as_row_or_scalar(b)` as `b`.
"""

import numpy as np

from lockstep_spec import Array, Tensors

NORM_EPS = 1e-5


class Layer:
    """One stage of a network. Subclasses define `forward` and `backward`."""

    def forward(self, x: Array, /) -> Array:
        """Return the layer's output, and keep whatever `backward` will need."""
        raise NotImplementedError

    def backward(self, d_output: Array, /) -> Array:
        """Store the gradients of the layer's weights, and return the derivative for its input."""
        raise NotImplementedError

    def store_gradients(self, d_output: Array, /) -> None:
        """Store the gradients of the layer's weights, if it has any."""

    def predict(self, x: Array) -> Array:
        """Return the layer's output outside training. For most layers this is `forward`."""
        return self.forward(x)


class Dense(Layer):
    """A fully connected layer: z = x W + b.

    `tensors` and `gradients` belong to the whole network. A layer called "dense0" reads and writes
    their entries "dense0.weight" and "dense0.bias".
    """

    def __init__(self, name: str, tensors: Tensors, gradients: Tensors) -> None:
        self.weight_name, self.bias_name = f"{name}.weight", f"{name}.bias"
        self.gradients = gradients
        self.has_bias = self.bias_name in tensors  # it has none in front of BatchNorm
        self.W = tensors[self.weight_name]  # (inputs, outputs)
        self.b = as_row_or_scalar(tensors[self.bias_name]) if self.has_bias else 0.0

    def forward(self, x: Array) -> Array:
        self.x = x  # (rows, inputs)
        return x @ self.W + self.b  # (rows, outputs)

    def backward(self, d_z: Array) -> Array:
        self.store_gradients(d_z)
        return d_z @ self.W.mT  # d_x: (rows, outputs) @ (outputs, inputs)

    def store_gradients(self, d_z: Array) -> None:
        # Every row used the same W and b, so their gradients add up over the rows.
        # For one network, `x.mT` is `x.T` and `sum(axis=-2)` is `sum(0)`.
        self.gradients[self.weight_name] = self.x.mT @ d_z  # (inputs, rows) @ (rows, outputs)
        if self.has_bias:
            self.gradients[self.bias_name] = d_z.sum(axis=-2)  # (outputs,)


class Dropout(Layer):
    """Sets a random share of its inputs to zero during training.

    Each batch comes with a mask: 0 for a dropped unit and 1 / (1 - dropout) for the others. That
    leaves the expected output unchanged, so prediction needs no mask.
    """

    mask: Array

    def forward(self, a: Array) -> Array:
        return a * self.mask

    def backward(self, d_output: Array) -> Array:
        return d_output * self.mask

    def predict(self, a: Array) -> Array:
        return a


class LayerNorm(Layer):
    """Normalises each row to u = (z - mean) / std, and returns weight * u + bias."""

    axis = -1

    def __init__(self, name: str, tensors: Tensors, gradients: Tensors, eps: float) -> None:
        self.weight_name, self.bias_name = f"{name}.weight", f"{name}.bias"
        self.gradients = gradients
        self.weight, self.bias = as_row(tensors[self.weight_name]), as_row(tensors[self.bias_name])
        self.eps = eps

    def forward(self, z: Array) -> Array:
        self.mean = self.average(z)
        self.variance = self.average((z - self.mean) ** 2)
        return self.normalise(z, self.mean, self.variance)

    def normalise(self, z: Array, mean: Array, variance: Array) -> Array:
        """Return the layer's output for the given mean and variance."""
        self.std = np.sqrt(variance + self.eps)
        self.u = (z - mean) / self.std
        return self.weight * self.u + self.bias

    def backward(self, d_output: Array) -> Array:
        self.store_gradients(d_output)
        d_u = d_output * self.weight
        # z affects u in three ways: directly, through the mean, and through the variance.
        return (d_u - self.average(d_u) - self.u * self.average(d_u * self.u)) / self.std

    def store_gradients(self, d_output: Array) -> None:
        self.gradients[self.weight_name] = (d_output * self.u).sum(axis=-2)
        self.gradients[self.bias_name] = d_output.sum(axis=-2)

    def average(self, values: Array) -> Array:
        """Return the mean along the axis that is normalised."""
        return values.sum(self.axis, keepdims=True) / values.shape[self.axis]


class BatchNorm(LayerNorm):
    """Normalises each column of a batch, with the formulas of `LayerNorm`.

    A prediction must not depend on the other rows, so it uses running averages of the training
    batches' means and variances.
    """

    axis = -2
    momentum = 0.1

    def __init__(self, name: str, tensors: Tensors, gradients: Tensors, eps: float) -> None:
        super().__init__(name, tensors, gradients, eps)
        self.running_mean = as_row(tensors[f"{name}.running_mean"])
        self.running_var = as_row(tensors[f"{name}.running_var"])

    def forward(self, z: Array) -> Array:
        output, rows = super().forward(z), z.shape[-2]
        unbiased = self.variance * rows / (rows - 1)
        self.running_mean += self.momentum * (self.mean - self.running_mean)
        self.running_var += self.momentum * (unbiased - self.running_var)
        return output

    def predict(self, z: Array) -> Array:
        return self.normalise(z, self.running_mean, self.running_var)


def as_row(vector: Array) -> Array:
    """Return a view of shape (1, width), which broadcasts over the rows of a batch."""
    return vector[..., None, :]


def as_row_or_scalar(vector: Array) -> Array:
    """Return `as_row(vector)`, or a scalar view of a single number, which NumPy adds faster."""
    return vector.reshape(()) if vector.shape == (1,) else as_row(vector)
