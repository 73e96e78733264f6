"""The layers of a dense network, each with its backward pass directly under its forward pass.

Axes are counted from the end: -2 is the rows of a batch and -1 its columns. With one more axis in
front of every array, the same formulas train a stack of networks at once, one for each seed. On a
first reading you can ignore stacks, and read `as_row(b)` and `as_row_or_scalar(b)` as `b`.
"""

import numpy as np

from lockstep_spec import Array, Node
from scratch_impl.base import NOT_NEEDED, Context, Layer

NORM_EPS = 1e-5


class Dense(Layer):
    """A fully connected layer: z = x W + b."""

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.has_bias = "bias" in self.weights  # it has none in front of BatchNorm
        self.W = self.weights["weight"]  # (inputs, outputs)
        self.b = as_row_or_scalar(self.weights["bias"]) if self.has_bias else 0.0

    def forward(self, x: Array) -> Array:
        self.x = x  # (rows, inputs)
        return x @ self.W + self.b  # (rows, outputs)

    def backward(self, d_z: Array) -> Array:
        # Every row used the same W and b, so their gradients add up over the rows.
        # For one network, `x.mT` is `x.T` and `sum(axis=-2)` is `sum(0)`.
        self.gradients["weight"] = self.x.mT @ d_z  # (inputs, rows) @ (rows, outputs)
        if self.has_bias:
            self.gradients["bias"] = d_z.sum(axis=-2)  # (outputs,)
        if self.reads_data:
            return NOT_NEEDED
        return d_z @ self.W.mT  # d_x: (rows, outputs) @ (outputs, inputs)


class Dropout(Layer):
    """Sets a random share of its inputs to zero during training.

    Each batch comes with a mask: 0 for a dropped unit and 1 / (1 - dropout) for the others. That
    leaves the expected output unchanged, so prediction needs no mask.
    """

    def forward(self, a: Array) -> Array:
        self.mask = self.context.masks[self.node.name]
        if self.node.input.kind == "sequence":
            self.mask = self.context.texts.pack(self.mask)
        return a * self.mask

    def backward(self, d_output: Array) -> Array:
        return d_output * self.mask

    def predict(self, a: Array) -> Array:
        return a


class LayerNorm(Layer):
    """Normalises each row to u = (z - mean) / std, and returns weight * u + bias.

    In a batch of images, each pixel counts as a row, and its channels are the columns.
    """

    def __init__(self, node: Node, context: Context, eps: float = NORM_EPS) -> None:
        super().__init__(node, context)
        self.weight, self.bias = as_row(self.weights["weight"]), as_row(self.weights["bias"])
        self.eps = eps
        self.row_axes = (-4, -3, -2) if node.input.kind == "image" else (-2,)
        self.normalised_axes: tuple[int, ...] = (-1,)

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
        self.gradients["weight"] = (d_output * self.u).sum(self.row_axes)
        self.gradients["bias"] = d_output.sum(self.row_axes)
        d_u = d_output * self.weight
        # z affects u in three ways: directly, through the mean, and through the variance.
        return (d_u - self.average(d_u) - self.u * self.average(d_u * self.u)) / self.std

    def average(self, values: Array) -> Array:
        """Return the mean along the axes that are normalised."""
        total = values.sum(self.normalised_axes, keepdims=True)
        return total / (values.size // total.size)


class BatchNorm(LayerNorm):
    """Normalises each column of a batch, with the formulas of `LayerNorm`.

    A prediction must not depend on the other rows, so it uses running averages of the training
    batches' means and variances.
    """

    momentum = 0.1

    def __init__(self, node: Node, context: Context, eps: float = NORM_EPS) -> None:
        super().__init__(node, context, eps)
        self.normalised_axes = self.row_axes
        # Views of the same shape as a batch's mean, so that they can be updated in place.
        self.running_mean = np.expand_dims(self.weights["running_mean"], self.row_axes)
        self.running_var = np.expand_dims(self.weights["running_var"], self.row_axes)

    def forward(self, z: Array) -> Array:
        output = super().forward(z)
        rows = z.size // self.mean.size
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
