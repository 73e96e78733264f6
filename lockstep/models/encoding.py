"""From a table's features to a network's inputs, by plain numbers that can be stored.

Each encoder makes a few inputs out of one column. `lockstep/data/fitting.py` learns them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from lockstep.tables.columns.labels import MISSING, label_key
from lockstep_spec import Array

DatePart = Literal["days", "month", "weekday", "hour"]
DIGITS = {"false": "0", "true": "1"}


@dataclass(frozen=True)
class NumberEncoder:
    """The number; then how far through each stretch between two edges it is, from 0 to 1, which
    is a piecewise-linear encoding; then whether it was missing."""

    column: str
    date_part: DatePart | None
    fill: float
    edges: list[float]
    marks_missing: bool
    clip: tuple[float, float] | None  # a centre, and a distance from it that is never reached

    @property
    def names(self) -> list[str]:
        name = f"{self.column}_{self.date_part}" if self.date_part else self.column
        pieces = [f"{name}_from_{edge:.6g}" for edge in self.edges[:-1]]
        return [name, *pieces, *[f"{name}_missing"] * self.marks_missing]

    def __call__(self, column: pd.Series) -> Array:
        values = numeric_values(column, self.date_part)[:, None]
        missing = np.isnan(values)
        values = np.where(missing, self.fill, values)
        pieces = np.clip((values - self.edges[:-1]) / np.diff(self.edges), 0, 1)
        if self.clip:
            centre, reach = self.clip
            values = centre + (values - centre) / np.hypot(1, (values - centre) / reach)
        return np.hstack([values, pieces, *[missing] * self.marks_missing])


@dataclass(frozen=True)
class CategoryEncoder:
    """A row of `codes` for each category, and a last one for all that are rare or unseen."""

    column: str
    categories: list[str]
    commonest: str
    names: list[str]
    codes: list[list[float]]

    def __call__(self, column: pd.Series) -> Array:
        return np.array(self.codes)[self.positions(column)]

    def positions(self, column: pd.Series) -> Array:
        """Among the categories, or -1."""
        exact = {category: at for at, category in enumerate(self.categories)}
        alike = {label_key(category): at for category, at in exact.items()}
        alike = {digit: alike[word] for word, digit in DIGITS.items() if word in alike} | alike
        # pandas reads the word None as a missing value.
        exact.setdefault(MISSING, alike.get("none", exact[self.commonest]))
        codes, labels = pd.factorize(column.fillna(MISSING))
        found = [
            exact[each] if each in exact else alike.get(label_key(each), -1) for each in labels
        ]
        return np.array(found, int)[codes]


Encoder = NumberEncoder | CategoryEncoder


@dataclass(frozen=True)
class Encoding:
    encoders: list[Encoder]
    offsets: list[float]  # input = (what its encoder gives - offset) / scale
    scales: list[float]

    @property
    def names(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.names]

    @property
    def pieces(self) -> list[int]:
        """The inputs that are a piece of a number."""
        return [
            place.start + at
            for encoder, place in self.places()
            if isinstance(encoder, NumberEncoder)
            for at in range(1, len(encoder.edges))
        ]

    def places(self) -> Iterator[tuple[Encoder, slice]]:
        """Each encoder, and where its inputs are."""
        end = 0
        for encoder in self.encoders:
            start, end = end, end + len(encoder.names)
            yield encoder, slice(start, end)

    def inputs(self, features: pd.DataFrame, rows: Array | slice) -> Array:
        x = np.empty((len(features.index[rows]), len(self.offsets)))
        for encoder, place in self.places():
            x[:, place] = encoder(features[encoder.column].iloc[rows])
        x -= self.offsets
        x /= self.scales
        return x


def numeric_values(column: pd.Series, date_part: DatePart | None) -> Array:
    """A column of dates holds seconds since 1970, which began on a Thursday."""
    values = column.to_numpy(np.float64)
    match date_part:
        case "days":
            return values / 86400
        case "month":
            months = np.floor(values).astype("datetime64[s]").astype("datetime64[M]")
            return np.where(np.isnan(values), np.nan, months.astype(int) % 12 + 1)
        case "weekday":
            return (values // 86400 + 3) % 7
        case "hour":
            return values % 86400 / 3600
    return values
