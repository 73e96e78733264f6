"""Encoding columns of pixels as images."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lockstep_spec import Array, Shape

BLOCK_VALUES = 2**21
SUSPICIOUS_RATIO = 10  # between the largest pixel of new images and that of the training images


@dataclass(frozen=True)
class ImageEncoding:
    """The columns that make up an image, and the scaling of each of its channels."""

    names: list[str]  # of the columns: row by row, with each pixel's channels side by side
    axes: tuple[int, ...]  # the height, the width and the channels
    fills: list[float]  # by channel, like the next two. It replaces a missing pixel
    offsets: list[float]  # input = (pixel - offset) / scale
    scales: list[float]
    largest: float  # the largest magnitude of a training pixel

    @property
    def shape(self) -> Shape:
        return Shape("image", self.axes)

    @property
    def stored_values(self) -> int:
        """Return roughly how many values its JSON has."""
        return len(self.names)

    def transform(self, features: pd.DataFrame, rows: Array | slice) -> Array:
        """Return these rows' images, scaled, as (rows, height, width, channels)."""
        x = take_pixels(features, self.names, rows).reshape(-1, *self.axes)
        np.copyto(x, self.fills, where=np.isnan(x))
        x -= self.offsets
        x /= self.scales
        return x

    def notes(self, features: pd.DataFrame) -> Iterator[str]:
        """Yield a note if the pixels seem to have another range, such as 0 to 1 for 0 to 255."""
        largest = largest_magnitude(features.to_numpy())
        low, high = sorted([largest, self.largest])
        if 0 < SUSPICIOUS_RATIO * low < high:
            yield (
                f"The pixels go up to {largest:g}, but in training they went up to "
                f"{self.largest:g}. Give them in the same range. The model scales them itself."
            )


def take_pixels(features: pd.DataFrame, names: list[str], rows: Array | slice) -> Array:
    """Return a copy of these rows and columns, as (rows, columns), with one row after another."""
    positions = features.columns.get_indexer(names)
    pixels = np.empty((len(features.index[rows]), len(names)))
    size = BLOCK_VALUES // max(1, len(features)) + 1
    for start in range(0, len(names), size):
        block = slice(start, start + size)
        pixels[:, block] = features.iloc[:, positions[block]].to_numpy(float).T[:, rows].T
    return pixels


def largest_magnitude(pixels: Array) -> float:
    """Return the largest absolute value, ignoring missing pixels."""
    low, high = (extreme.reduce(pixels, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
    return max(float(high), -float(low))
