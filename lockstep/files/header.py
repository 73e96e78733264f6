"""Which of a sheet's first rows names the columns, and which hold a title or units."""

import re
from collections.abc import Collection
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lockstep.columns.cells import MARKERS, PLACEHOLDERS
from lockstep.columns.dates import look_like_dates
from lockstep.columns.labels import bare
from lockstep.columns.numbers import Readings
from lockstep_spec import Array

ROWS_SAMPLED = 100
COLUMNS_SAMPLED = 1000  # half from each end
BRACKETED = re.compile(r"-?|[(\[].*[)\]]")


class Row(NamedTuple):
    line: int  # from 1, as an editor or a spreadsheet shows it
    cells: list[Any]

    @property
    def texts(self) -> list[str]:
        return [str(cell).strip() for cell in self.cells]

    @property
    def is_empty(self) -> bool:
        return not any(str(cell).strip() for cell in self.cells)


class Expected(NamedTuple):
    """What the reader of a file knows beforehand."""

    names: Collection[str]  # the target, or a model's columns
    numbered: bool = False  # the model was trained without a header


class Top(NamedTuple):
    """Positions among the rows."""

    start: int  # of the table. A title may stand above it
    data: int  # the first row below the header, and below its units
    has_numbers: bool = False


class Sample:
    """A sheet's first rows that are not empty, as a grid of text."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = [row.texts for row in rows]
        columns = list(zip_longest(*self.rows, fillvalue=""))
        if len(columns) > COLUMNS_SAMPLED:
            columns = columns[: COLUMNS_SAMPLED // 2] + columns[-COLUMNS_SAMPLED // 2 :]
        self.text = np.array(columns, object).T
        self.sizes = (self.text != "").sum(axis=1)

        cells = pd.Series(self.text.ravel(), dtype="str")
        values = Readings.of(cells).readable | look_like_dates(cells.tolist())
        words = ~values & ~cells.str.lower().isin(["", *MARKERS, *PLACEHOLDERS]).to_numpy()
        self.values, self.words = values.reshape(self.text.shape), words.reshape(self.text.shape)
        lower = slice(len(rows) // 2, None)
        self.numeric = self.values[lower].sum(axis=0) > self.words[lower].sum(axis=0)

        self.is_full: Array = 2 * self.sizes > np.median(self.sizes[lower])
        self.has_words_for_numbers = self.words[:, self.numeric].any(axis=1)
        has_numbers = self.values[:, self.numeric].any(axis=1)
        self.is_data = self.is_full & has_numbers & ~self.has_words_for_numbers

    def top(self, expected: Expected) -> Top:
        header = None if expected.numbered else self._header(expected.names)
        if header is not None:
            return Top(header, header + 1 + self._rows_about_columns(header), self.numeric.any())
        start = self._first_full_row()
        if self._has_numbers_for_names(start, expected.names):
            return Top(start, start + 1)
        is_header = not (expected.numbered or self.is_data[start] or self._recurs(start))
        return Top(start, start + is_header)

    def _header(self, names: Collection[str]) -> int | None:
        """Above the first row of numbers, the one with the most of the names, or else the fullest
        that has words where the numbers will be."""
        wanted = {bare(name) for name in names if not name.isdecimal()}
        end = self.is_data.argmax() + 1 if self.is_data.any() else len(self.rows)
        full = [at for at in range(end) if self.is_full[at]]
        hits = {at: len(wanted.intersection(map(bare, self.rows[at]))) for at in full}
        candidates = [at for at in full if hits[at] or self.has_words_for_numbers[at]]
        if not self.is_data.any():  # among text, a name may be a value too
            candidates = [at for at in candidates if at <= self._first_full_row() + 1]
        widest = max(map(len, self.rows[len(self.rows) // 2 :]))
        ranks = {at: (hits[at], self.sizes[at] <= widest, self.sizes[at]) for at in candidates}
        return max(ranks, key=ranks.__getitem__, default=None)

    def _first_full_row(self) -> int:
        """It may lack one cell, as a header does above a column of row names."""
        most = self.sizes.max()
        return int((self.is_data | ((self.sizes >= most - 1) & (2 * self.sizes > most))).argmax())

    def _recurs(self, at: int) -> bool:
        """Whether most of the row's cells are found again in their columns, as no name is."""
        row = self.text[at]
        others = self.text[(self.text != row).any(axis=1)]
        found = (others == row).any(axis=0) | ~(self.words[at] | self.values[at])
        return 2 * found[row != ""].sum() >= (row != "").sum()

    def _has_numbers_for_names(self, at: int, names: Collection[str]) -> bool:
        """Such as years, or the 0, 1, 2 that pandas writes."""
        row = [cell for cell in self.rows[at] if cell]
        if len(row) > 2 and row == [*map(str, range(len(row)))]:
            return True
        could_be_data = len(names) < 4 and all(n.isdecimal() and int(n) < len(row) for n in names)
        return set(names) <= set(row) and not could_be_data

    def _rows_about_columns(self, header: int) -> int:
        """Below the header: a row of units, or the two that Qualtrics adds."""
        below = header + 1
        if len(self.rows) < below + 4:
            return 0
        if all(cell.startswith('{"ImportId"') for cell in self.rows[below + 1]):
            return 2
        row = self.text[below]
        has_units = self.has_words_for_numbers[below] or "-" in row[self.numeric]
        is_bare = all(map(BRACKETED.fullmatch, row[~self.numeric]))
        recurs = ((self.text[below + 1 :] == row).any(axis=0) & (row != "")).any()
        return int(has_units and is_bare and not (recurs or self.values[below].any()))
