"""The layers of a convolutional network. An image is (height, width, channels)."""

import math
from dataclasses import dataclass, field
from typing import Literal

from lockstep_spec.layers.base import LayerSpec, Parameter, bias, matrix
from lockstep_spec.shapes import Shape, vector

Margins = tuple[tuple[int, int], tuple[int, int]]  # (top, bottom), (left, right)


@dataclass(frozen=True)
class Conv2d(LayerSpec):
    """A convolution with a square kernel, on an image that is padded with zeros."""

    type = "conv2d"
    prefix = "conv"
    takes = ("image",)

    filters: int
    kernel: int = 3
    stride: int = 1
    padding: Literal["same", "valid"] | int = field(default="same", metadata={"minimum": 0})

    def margins(self, shape: Shape) -> Margins:
        """Return how many rows and columns of zeros go on each side.

        "same" adds just enough for length / stride outputs, rounded up. As in Keras, an odd row or
        column goes at the end.
        """

        def margin(length: int) -> tuple[int, int]:
            if self.padding == "same":
                covered = (math.ceil(length / self.stride) - 1) * self.stride + self.kernel
                total = max(0, covered - length)
                return total // 2, total - total // 2
            return (0, 0) if self.padding == "valid" else (self.padding, self.padding)

        return margin(shape.axes[0]), margin(shape.axes[1])

    def output_shape(self, shape: Shape) -> Shape:
        vertical, horizontal = map(sum, self.margins(shape))
        padded = (shape.axes[0] + vertical, shape.axes[1] + horizontal)
        return Shape("image", (*_count_windows(padded, self.kernel, self.stride), self.filters))

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        weight = matrix(self.kernel, self.kernel, shape.features, self.filters)
        return {"weight": weight, "bias": bias(self.filters)}

    def working_size(self, shape: Shape) -> int:
        window = self.kernel**2 * shape.features
        return self.output_shape(shape).with_features(max(window, self.filters)).size


@dataclass(frozen=True)
class Pool(LayerSpec):
    """Reduces each square window of each channel to one number, without padding."""

    prefix = "pool"
    takes = ("image",)

    size: int = 2
    stride: int | None = None  # None: the size, so that the windows don't overlap

    @property
    def step(self) -> int:
        """Return the distance between two windows."""
        return self.stride or self.size

    def output_shape(self, shape: Shape) -> Shape:
        windows = _count_windows(shape.axes[:2], self.size, self.step)
        return Shape("image", (*windows, shape.features))


@dataclass(frozen=True)
class MaxPool(Pool):
    """Takes each window's largest value. Of equal ones, the first in reading order counts."""

    type = "max_pool"


@dataclass(frozen=True)
class AvgPool(Pool):
    type = "avg_pool"


@dataclass(frozen=True)
class GlobalAvgPool(LayerSpec):
    """Takes each channel's mean over the whole image."""

    type = "global_avg_pool"
    prefix = "pool"
    takes = ("image",)

    def output_shape(self, shape: Shape) -> Shape:
        return vector(shape.features)


@dataclass(frozen=True)
class Flatten(LayerSpec):
    """Lays an image out as a vector: row by row, with each pixel's channels together."""

    type = "flatten"
    takes = ("image",)

    def output_shape(self, shape: Shape) -> Shape:
        return vector(shape.size)


def _count_windows(lengths: tuple[int, ...], size: int, stride: int) -> list[int]:
    """Return how many windows fit along the height and along the width."""
    if min(lengths) < size:
        raise ValueError(f"its window of {size}x{size} is larger than that")
    return [(length - size) // stride + 1 for length in lengths]
