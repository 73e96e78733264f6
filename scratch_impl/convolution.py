"""The layers of a convolutional network. A batch of images is (rows, height, width, channels)."""

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lockstep_spec import Array, Node, Shape
from scratch_impl.base import NOT_NEEDED, Context, Layer

Index = tuple[slice, slice, slice]


def window_cells(size: int, stride: int, output: Shape) -> list[Index]:
    """Return an index for each cell of a window, in reading order.

    `x[cell]` holds that one cell of all the windows, so it has the output's height and width. A
    loop over a window's few cells then does the work of a loop over the many windows.
    """
    height, width, _ = output.axes
    return [
        np.s_[:, i : i + stride * height : stride, j : j + stride * width : stride]
        for i in range(size)
        for j in range(size)
    ]


class Conv2d(Layer):
    """A convolution: one dense layer, applied to every window of the image.

    The weight is (kernel, kernel, channels, filters).
    """

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        (top, bottom), (left, right) = self.spec.margins(node.input)
        height, width, channels = node.input.axes
        self.padded_axes = (top + height + bottom, left + width + right, channels)
        self.inside = np.s_[:, top : top + height, left : left + width]
        self.cells = window_cells(self.spec.kernel, self.spec.stride, node.output)

    def forward(self, x: Array) -> Array:
        kernel, stride, W = self.spec.kernel, self.spec.stride, self.weights["weight"]
        padded = np.zeros((len(x), *self.padded_axes), x.dtype)
        padded[self.inside] = x
        windows = sliding_window_view(padded, W.shape[:-1], axis=(1, 2, 3))[:, ::stride, ::stride]
        # A row for each window of each image, which holds all the numbers in that window.
        self.windows = windows.reshape(-1, kernel * kernel * x.shape[-1])
        z = self.windows @ W.reshape(-1, self.spec.filters)  # (windows, filters)
        if "bias" in self.weights:  # it has none in front of BatchNorm
            z += self.weights["bias"]
        return z.reshape(len(x), *self.node.output.axes)

    def backward(self, d_output: Array) -> Array:
        W, filters = self.weights["weight"], self.spec.filters
        d_z = d_output.reshape(-1, filters)  # (windows, filters)
        self.gradients["weight"] = (self.windows.T @ d_z).reshape(W.shape)
        if "bias" in self.weights:
            self.gradients["bias"] = d_z.sum(axis=0)
        if self.reads_data:
            return NOT_NEEDED

        # A pixel lies in several windows, and its derivative is the sum of its share in each.
        d_padded = np.zeros((len(d_output), *self.padded_axes), d_z.dtype)
        for cell, W_cell in zip(self.cells, W.reshape(len(self.cells), -1, filters), strict=True):
            d_padded[cell] += (d_z @ W_cell.T).reshape(*d_output.shape[:-1], -1)
        return d_padded[self.inside]


class Pool(Layer):
    """The base of the layers that reduce each window of each channel to one number."""

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.cells = window_cells(self.spec.size, self.spec.step, node.output)


class MaxPool(Pool):
    """Takes the largest value of each window."""

    def forward(self, x: Array) -> Array:
        self.x = x
        self.largest = reduce(np.maximum, (x[cell] for cell in self.cells))
        return self.largest

    def backward(self, d_output: Array) -> Array:
        # Only a window's largest cell affects the output. Of equal cells the first one counts.
        d_x = np.zeros_like(self.x)
        undecided = np.ones(d_output.shape, bool)
        for cell in self.cells:
            wins = undecided & (self.x[cell] == self.largest)
            undecided &= ~wins
            d_x[cell] += d_output * wins  # a pixel can win in several windows, if they overlap
        return d_x


class AvgPool(Pool):
    """Takes the mean of each window."""

    def forward(self, x: Array) -> Array:
        self.x = x
        return reduce(np.add, (x[cell] for cell in self.cells)) / len(self.cells)

    def backward(self, d_output: Array) -> Array:
        d_x, share = np.zeros_like(self.x), d_output / len(self.cells)
        for cell in self.cells:
            d_x[cell] += share
        return d_x


class GlobalAvgPool(Layer):
    """Takes the mean of each channel over the whole image."""

    def forward(self, x: Array) -> Array:
        return x.mean(axis=(1, 2))  # (rows, channels)

    def backward(self, d_output: Array) -> Array:
        height, width, _ = self.node.input.axes
        return np.tile(d_output[:, None, None] / (height * width), (1, height, width, 1))


class Flatten(Layer):
    """Lays each image out as one row. No number changes, so the backward pass just undoes that."""

    def forward(self, x: Array) -> Array:
        return x.reshape(len(x), -1)

    def backward(self, d_output: Array) -> Array:
        return d_output.reshape(len(d_output), *self.node.input.axes)
