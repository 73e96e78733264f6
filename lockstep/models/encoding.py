"""Encoding a table's features as a network's inputs, using only values that JSON can store.

Each encoder turns one column into one or more inputs. `lockstep/data/fitting.py` fits them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from lockstep.tables.columns.labels import MISSING, label_key
from lockstep_spec import Array

DatePart = Literal["days", "month", "weekday", "hour"]
BOOL_DIGITS = {"false": "0", "true": "1"}


@dataclass(frozen=True)
class NumberEncoder:
    """An encoder that gives a number, its piecewise-linear encoding, and a missing indicator."""

    column: str
    date_part: DatePart | None
    fill: float  # replaces a missing value
    edges: list[float]  # each piece rises from 0 to 1 between two neighbouring edges
    marks_missing: bool  # whether there is a missing indicator
    clip: tuple[float, float] | None  # (centre, limit): squeeze smoothly into centre ± limit

    @property
    def names(self) -> list[str]:
        name = f"{self.column}_{self.date_part}" if self.date_part else self.column
        names = [name, *(f"{name}_from_{edge:.6g}" for edge in self.edges[:-1])]
        return [*names, f"{name}_missing"] if self.marks_missing else names

    def __call__(self, column: pd.Series) -> Array:
        values = numeric_values(column, self.date_part)[:, None]
        missing = np.isnan(values)
        values = np.where(missing, self.fill, values)
        pieces = np.clip((values - self.edges[:-1]) / np.diff(self.edges), 0, 1)
        if self.clip:
            centre, limit = self.clip
            values = centre + (values - centre) / np.hypot(1, (values - centre) / limit)
        return np.hstack([values, pieces, missing] if self.marks_missing else [values, pieces])


@dataclass(frozen=True)
class CategoryEncoder:
    """An encoder that looks up the inputs for each category in a table of codes."""

    column: str
    categories: list[str]
    commonest: str  # replaces a missing value, unless those are a category of their own
    names: list[str]  # of the inputs
    codes: list[list[float]]  # a row for each category, and a last one for rare and unseen ones

    def __call__(self, column: pd.Series) -> Array:
        return np.array(self.codes)[self.category_indices(column)]

    def category_indices(self, column: pd.Series) -> Array:
        """Return the index of each value in `categories`, or -1. Other spellings match too."""
        exact = {category: index for index, category in enumerate(self.categories)}
        loose = {label_key(category): index for category, index in exact.items()}
        loose = {digit: loose[word] for word, digit in BOOL_DIGITS.items() if word in loose} | loose
        # pandas reads the word None as a missing value.
        exact.setdefault(MISSING, loose.get("none", exact[self.commonest]))
        codes, labels = pd.factorize(column.fillna(MISSING))
        indices = [
            exact[label] if label in exact else loose.get(label_key(label), -1) for label in labels
        ]
        return np.array(indices, int)[codes]


Encoder = NumberEncoder | CategoryEncoder


@dataclass(frozen=True)
class Encoding:
    """The fitted preprocessing of a table: its encoders, followed by scaling."""

    encoders: list[Encoder]
    offsets: list[float]  # input = (what its encoder gives - offset) / scale
    scales: list[float]

    @property
    def names(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.names]

    @property
    def piece_indices(self) -> list[int]:
        """Return the indices of the inputs that belong to a piecewise-linear encoding."""
        return [
            span.start + piece
            for encoder, span in self.input_slices()
            if isinstance(encoder, NumberEncoder)
            for piece in range(1, len(encoder.edges))
        ]

    def input_slices(self) -> Iterator[tuple[Encoder, slice]]:
        """Yield each encoder with the slice of the inputs that it fills."""
        end = 0
        for encoder in self.encoders:
            start, end = end, end + len(encoder.names)
            yield encoder, slice(start, end)

    def transform(self, features: pd.DataFrame, rows: Array | slice) -> Array:
        """Return these rows of the features, encoded and scaled, as (rows, inputs)."""
        x = np.empty((len(features.index[rows]), len(self.offsets)))
        for encoder, span in self.input_slices():
            x[:, span] = encoder(features[encoder.column].iloc[rows])
        x -= self.offsets
        x /= self.scales
        return x


def numeric_values(column: pd.Series, date_part: DatePart | None) -> Array:
    """Return a column as floats, or one part of its dates, which it holds as seconds since 1970."""
    values = column.to_numpy(np.float64)
    match date_part:
        case "days":
            return values / 86400
        case "month":
            months = np.floor(values).astype("datetime64[s]").astype("datetime64[M]")
            return np.where(np.isnan(values), np.nan, months.astype(int) % 12 + 1)
        case "weekday":
            return (values // 86400 + 3) % 7  # Monday is 0, and 1970 began on a Thursday
        case "hour":
            return values % 86400 / 3600
    return values
