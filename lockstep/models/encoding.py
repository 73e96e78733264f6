"""Encoding a table's features as a network's inputs, using only values that JSON can store.

Each encoder turns one column into one or more inputs. `lockstep/data/fitting.py` fits them.
Images and texts have encodings of their own, in `images.py` and `texts.py`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

import numpy as np
import pandas as pd

from lockstep.core.text import pluralize, quote_text
from lockstep.models.images import ImageEncoding
from lockstep.models.texts import TextEncoding
from lockstep.tables.columns.labels import MISSING, label_key
from lockstep_spec import Array, Shape
from lockstep_spec.shapes import vector

DatePart = Literal["days", "month", "weekday", "hour"]
BOOL_DIGITS = {"false": "0", "true": "1"}
BLOCK_VALUES = 2**19  # Columns are encoded together up to this many inputs times rows.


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

    @cached_property
    def width(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class CategoryEncoder:
    """An encoder that looks up the inputs for each category in a table of codes."""

    column: str
    categories: list[str]
    commonest: str  # replaces a missing value, unless those are a category of their own
    names: list[str]  # of the inputs
    codes: list[list[float]]  # a row for each category, and a last one for rare and unseen ones

    @property
    def width(self) -> int:
        return len(self.names)

    def __call__(self, labels: Array) -> Array:
        return self._code_table[self.category_indices(labels)]

    def category_indices(self, labels: Array) -> Array:
        """Return the index of each label in `categories`, or -1. Other spellings match too."""
        exact, loose = self._indices
        codes, distinct = pd.factorize(labels)
        indices = [
            exact[label] if label in exact else loose.get(label_key(label), -1)
            for label in [*distinct, MISSING]  # A missing value has the code -1.
        ]
        return np.array(indices, int)[codes]

    @cached_property
    def _code_table(self) -> Array:
        return np.array(self.codes)

    @cached_property
    def _indices(self) -> tuple[dict[str, int], dict[str, int]]:
        """Return the categories' indices by their labels, and by their labels' keys."""
        exact = {category: index for index, category in enumerate(self.categories)}
        loose = {label_key(category): index for category, index in exact.items()}
        loose = {digit: loose[word] for word, digit in BOOL_DIGITS.items() if word in loose} | loose
        # pandas reads the word None as a missing value.
        exact.setdefault(MISSING, loose.get("none", exact[self.commonest]))
        return exact, loose


Encoder = NumberEncoder | CategoryEncoder


@dataclass(frozen=True)
class TableEncoding:
    """The fitted preprocessing of a table: its encoders, followed by scaling."""

    encoders: list[Encoder]
    offsets: list[float]  # input = (what its encoder gives - offset) / scale
    scales: list[float]

    @property
    def shape(self) -> Shape:
        return vector(len(self.scales))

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

    @property
    def stored_values(self) -> int:
        """Return roughly how many values its JSON has."""
        return sum(encoder.width**2 for encoder in self.encoders)

    def input_slices(self) -> Iterator[tuple[Encoder, slice]]:
        """Yield each encoder with the slice of the inputs that it fills."""
        end = 0
        for encoder in self.encoders:
            start, end = end, end + encoder.width
            yield encoder, slice(start, end)

    def transform(self, features: pd.DataFrame, rows: Array | slice) -> Array:
        """Return these rows of the features, encoded and scaled, as (rows, inputs)."""
        x, end = np.empty((len(features.index[rows]), len(self.offsets))), 0
        for _, inputs in encode_blocks(self.encoders, features, rows):
            start, end = end, end + inputs.shape[1]
            x[:, start:end] = inputs
        x -= self.offsets
        x /= self.scales
        return x

    def notes(self, features: pd.DataFrame) -> Iterator[str]:
        """Yield a note on each column that has categories without an input of their own."""
        categories = [encoder for encoder in self.encoders if isinstance(encoder, CategoryEncoder)]
        columns = features[[encoder.column for encoder in categories]].to_numpy(object).T
        for encoder, labels in zip(categories, columns, strict=True):
            if len(unknown := labels[encoder.category_indices(labels) < 0]):
                rows, example = pluralize(len(unknown), "row"), quote_text(unknown[0])
                yield (
                    f"{encoder.column} has {rows} with a category that was rare or absent in "
                    f"training, such as {example}."
                )


# Each has a `shape`, `names`, `stored_values`, `transform` and `notes`.
Encoding = TableEncoding | ImageEncoding | TextEncoding


def encode_blocks(
    encoders: list[Encoder], features: pd.DataFrame, rows: Array | slice
) -> Iterator[tuple[Sequence[Encoder], Array]]:
    """Yield a few encoders at a time, with their unscaled inputs as (rows, inputs)."""
    row_count = len(features.index[rows])
    for kind, group in groupby(encoders, type):
        of_kind: list[Any] = list(group)
        size = BLOCK_VALUES // (max(1, row_count) * max(e.width for e in of_kind)) + 1
        positions = features.columns.get_indexer([encoder.column for encoder in of_kind])
        for start in range(0, len(of_kind), size):
            block, columns = of_kind[start : start + size], positions[start : start + size]
            # A single column is a view, whereas selecting several copies them.
            cells = features.iloc[:, columns if len(block) > 1 else columns[0]]
            values = cells.to_numpy(float if kind is NumberEncoder else object)
            values = values.reshape(len(features), len(block))[rows]
            if kind is NumberEncoder:
                yield block, _encode_numbers(block, values)
            else:
                for encoder, labels in zip(block, values.T, strict=True):
                    yield [encoder], encoder(labels)


def _encode_numbers(encoders: list[NumberEncoder], values: Array) -> Array:
    """Encode each column of the values as its number, then its pieces, then its indicator."""
    values = np.array(values, order="F")
    for i, encoder in enumerate(encoders):
        if encoder.date_part:
            values[:, i] = numeric_values(values[:, i], encoder.date_part)
    missing = np.isnan(values)
    np.copyto(values, [encoder.fill for encoder in encoders], where=missing)

    widths = np.array([encoder.width for encoder in encoders])
    ends = widths.cumsum()
    starts, x = ends - widths, np.empty((len(values), ends[-1]), order="F")
    for i, encoder in enumerate(encoders):
        if edges := encoder.edges:
            pieces = np.clip((values[:, i, None] - edges[:-1]) / np.diff(edges), 0, 1)
            x[:, starts[i] + 1 : starts[i] + len(edges)] = pieces
    if clips := {i: encoder.clip for i, encoder in enumerate(encoders) if encoder.clip}:
        centre, limit = np.array(list(clips.values())).T
        distances = values[:, list(clips)] - centre
        values[:, list(clips)] = centre + distances / np.hypot(1, distances / limit)
    x[:, starts] = values
    marks = np.array([encoder.marks_missing for encoder in encoders])
    x[:, ends[marks] - 1] = missing[:, marks]
    return x


def numeric_values(column: pd.Series | Array, date_part: DatePart | None) -> Array:
    """Return a column as floats, or one part of its dates, which it holds as seconds since 1970."""
    values = np.asarray(column, np.float64)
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
