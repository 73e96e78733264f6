"""The columns that a model was trained on, and finding and parsing them in another table."""

from dataclasses import dataclass, field
from heapq import nlargest

import numpy as np
import pandas as pd

from lockstep.core.text import join_truncated, suggest
from lockstep.errors import BadInput
from lockstep.tables.columns.cells import NA_MARKERS, Cells, numeric_markers
from lockstep.tables.columns.column import (
    MAX_MAGNITUDE,
    Column,
    Notation,
    ParsedColumn,
    describe_invalid,
    parse_column,
    shared_notations,
)
from lockstep.tables.columns.labels import find_name
from lockstep_spec import Array


@dataclass(frozen=True)
class CodePage:
    """The encoding of a text file that is neither ASCII nor Unicode."""

    name: str
    is_guessed: bool


@dataclass(frozen=True)
class Layout:
    """The input columns of the training table, and how its file was written."""

    columns: list[Column]
    missing: tuple[str, ...] = ()  # the user's markers for a missing value
    separator: str | None = None
    numbered: list[str] | None = None  # the names of all the table's columns, if it had no header
    written: dict[str, str] = field(default_factory=dict)  # the originals of the names cleaned up
    code_page: CodePage | None = None
    image: tuple[int, ...] | None = None  # height, width and channels, if the columns are pixels

    @property
    def text(self) -> str | None:
        """Return the name of the column of texts. If there is one, it is the only column."""
        return self.columns[0].name if self.columns[0].kind == "text" else None

    def read(self, frame: pd.DataFrame, notation: Notation) -> tuple[pd.DataFrame, list[str]]:
        """Parse a new table as in training, and return its features and notes for the user."""
        missing = (*self.missing, *notation.missing)
        positions = self._find_columns(frame)
        ready, numbers = self._take_numbers(frame, positions, missing)
        markers = () if self.text else NA_MARKERS
        table = {
            self.columns[i]: Cells(
                frame.iloc[:, positions[i]], missing, markers, notation.date_system
            )
            for i in np.flatnonzero(~ready)
        }
        shared = shared_notations((cells, column.kind) for column, cells in table.items())
        # Files with semicolons come from locales that write numbers and dates differently.
        semicolons_match = (notation.separator == ";") == (self.separator == ";")
        same_locale = semicolons_match or not notation.separator

        values, notes = {}, []
        for column, cells in table.items():
            default = shared[column.kind] or (column.notation if same_locale else None)
            parsed = parse_column(cells, column.kind, notation, default, column)
            notes += _compare_with_training(column, cells, parsed)
            values[column.name] = cells.by_row(parsed.values)

        names, is_empty = np.array([column.name for column in self.columns], object), ready.copy()
        is_empty[ready] = np.isnan(numbers).all(axis=0)
        is_empty[~ready] = [not cells.filled.any() for cells in table.values()]
        if is_empty.any():
            notes.append(f"Missing in every row: {join_truncated(names[is_empty].tolist())}.")
        parts = [pd.DataFrame(numbers, columns=names[ready], copy=False), features_frame(values)]
        return pd.concat(parts, axis=1), notes

    def _take_numbers(
        self, frame: pd.DataFrame, positions: Array, missing: tuple[str, ...]
    ) -> tuple[Array, Array]:
        """Return a mask of the columns that need no parsing, and their values as (rows, columns).

        Taking them all at once is what makes one row of a wide table fast.
        """
        dtypes = frame.dtypes.to_numpy()[positions]
        ready = np.array(
            [
                column.kind == "number"
                and not column.unit
                and isinstance(dtype, np.dtype)
                and dtype.kind in "iuf"
                for column, dtype in zip(self.columns, dtypes, strict=True)
            ],
            bool,
        )
        # They keep their type, since as floats, bytes would grow eightfold.
        numbers = frame.iloc[:, positions[ready]].to_numpy()
        if missing:
            numbers = np.where(np.isin(numbers, numeric_markers(missing)), np.nan, numbers)
        limit = np.float64(MAX_MAGNITUDE)  # A Python float would be cast to the numbers' type.
        too_large = (numbers > limit).any(axis=0) | (numbers < -limit).any(axis=0)
        if too_large.any():
            ready[ready], numbers = ~too_large, numbers[:, ~too_large]  # Parsing has the error.
        return ready, numbers

    def _find_columns(self, frame: pd.DataFrame) -> Array:
        """Return each column's position in the frame, or raise if it has no such column."""
        wanted = dict.fromkeys(column.name for column in self.columns)
        positions = {name: i for i, name in enumerate(frame.columns.tolist())}
        others = [name for name in positions if name not in wanted]
        matches = {name: name if name in positions else find_name(name, others) for name in wanted}
        if absent := [name for name in wanted if matches[name] is None]:
            hint = suggest(absent[0], others)
            hint = hint if hint.endswith("?") else f"It has: {join_truncated(list(frame))}."
            raise BadInput(
                f"The model needs columns that the table lacks: {join_truncated(absent)}. {hint}"
            )
        return np.array([positions[name] for name in matches.values()], int)


def features_frame(values: dict[str, Array]) -> pd.DataFrame:
    """Return the columns as a frame of numbers and then labels, which stay Python's strings."""
    parts = [pd.DataFrame()]
    for dtype in (float, object):
        if names := [name for name, column in values.items() if column.dtype == dtype]:
            block = np.stack([values[name] for name in names]).T
            parts.append(pd.DataFrame(block, columns=names, dtype=dtype, copy=False))
    return pd.concat(parts[1:] or parts, axis=1)


def _compare_with_training(column: Column, cells: Cells, parsed: ParsedColumn) -> list[str]:
    """Return notes on how the cells differ from those in training, or raise if too much does."""
    first, last = column.first_year, column.first_year + 99
    for year in parsed.four_digit_years:
        if column.century_is_guessed and not first <= year <= last:  # The guess may be wrong.
            raise BadInput(
                f"{cells.name} has the year {year}, but training read two-digit years as {first} "
                f"to {last}. Write this file's years with two digits too, or train again with four."
            )
    notation_changed = (parsed.notation or ".") != (column.notation or ".")
    notes = [parsed.note] if parsed.note and notation_changed else []
    if not parsed.invalid.any():
        return notes
    message = describe_invalid(cells, parsed)
    # Allow as many distinct words as training had. A number in another unit is not a word.
    word_counts = cells.counts[parsed.invalid & ~cells.numbers.valid].tolist()
    allowed = sum(nlargest(column.stray_words, word_counts))
    if 2 * (cells.count_rows(parsed.invalid) - allowed) > cells.counts.sum():
        plain = "plain " if column.kind == "number" and not column.unit else ""
        raise BadInput(f"{message} In training it held {plain}{column.kind}s.")
    return [*notes, f"{message} Such cells count as missing."]
