"""A data set as arrays to train on. Worker processes import this, so it needs only NumPy."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lockstep_spec import Array, Shape


@dataclass(frozen=True)
class DataSplit:
    """The training, validation or test rows."""

    rows: Array  # (rows,) positions in the table
    x: Array  # (rows, *input_shape.axes)
    y: Array  # (rows, outputs), the targets, encoded for the loss
    actual: Array  # (rows,) the targets, as in the table

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Target:
    """The column to predict, and how the network's outputs map to its values."""

    name: str
    classes: list[Any] | None = None  # None for regression. Of two, the second is positive
    offset: float = 0.0  # for regression: value = output * scale + offset
    scale: float = 1.0

    def inverse_transform(self, outputs: Array) -> Array:
        return outputs[:, 0] * self.scale + self.offset


def sort_classes(classes: Iterable[Any]) -> list[Any]:
    """Sort classes: numbers by their value, and text without regard to case."""
    return sorted(classes, key=lambda c: (c.casefold(), c) if isinstance(c, str) else c)


@dataclass(frozen=True)
class PreparedData:
    """The three parts of one split, encoded and scaled."""

    train: DataSplit
    validation: DataSplit
    test: DataSplit
    input_shape: Shape
    inputs: list[str]  # the name of each column of x. Images and texts have none
    input_offsets: Array  # by column or channel: original value = x * scale + offset
    input_scales: Array
    target: Target
    missing: dict[str, float]  # the share of the table's rows without a value, by column
    split_sha256: str

    @cached_property
    def train_and_validation_x(self) -> Array:
        return np.vstack([self.train.x, self.validation.x])

    def inverse_transform(self, x: Array) -> Array:
        """Return rows or images in their original values. Tokens stay as they are."""
        return x * self.input_scales + self.input_offsets
