"""Which of a sheet's first rows names the columns, and which hold a title or units."""

import re
from collections.abc import Collection
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lockstep.tables.columns.cells import MARKERS, PLACEHOLDERS
from lockstep.tables.columns.dates import look_like_dates
from lockstep.tables.columns.labels import name_key
from lockstep.tables.columns.layout import CodePage
from lockstep.tables.columns.numbers import Readings
from lockstep.tables.files.names import joined_names
from lockstep_spec import Array

ROWS_SAMPLED = 100
COLUMNS_SAMPLED = 1000  # half from each end
MAX_HEADER_ROWS = 3
YEAR = re.compile(r"(19|20)\d\d")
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


class ExpectedColumns(NamedTuple):
    """What the reader of a file knows beforehand."""

    names: Collection[str]  # the target, or a model's columns
    numbered: bool = False  # the model was trained without a header
    code_page: CodePage | None = None  # of the file that the model was trained on


class HeaderPosition(NamedTuple):
    """Positions among the rows."""

    start: int  # of the table. A title may stand above it
    data: int  # the first row below the header, and below its units
    has_numbers: bool = False
    header_rows: int = 1
    names: list[str] | None = None  # if they come from several rows


class HeaderDetector:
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

    def top(self, expected: ExpectedColumns) -> HeaderPosition:
        header = None if expected.numbered else self._header(expected.names)
        if header is None and not expected.numbered:
            header = self._lower_row_of_numbers(expected.names)
        if header is not None:
            start, end = self._header_rows(header, expected.names)
            if end - start == 1:
                return HeaderPosition(
                    start, end + self._rows_about_columns(header), self.numeric.any()
                )
            names = self._names(start, end, header, expected.names)
            if self._names_an_index(start, end):
                index = list(filter(None, self.rows[end]))
                names[: len(index)], end = index, end + 1
            data = end + self._rows_about_columns(end - 1)
            return HeaderPosition(start, data, self.numeric.any(), end - start, names)
        start = self._first_full_row()
        if self._has_numbers_for_names(start, expected.names):
            return HeaderPosition(start, start + 1)
        is_header = not (expected.numbered or self.is_data[start] or self._recurs(start))
        return HeaderPosition(start, start + is_header)

    def _header(self, names: Collection[str]) -> int | None:
        """Above the first row of numbers, the one with the most of the names, or else the fullest
        that has words where the numbers will be."""
        wanted = {name_key(name) for name in names if not name.isdecimal()}
        end = self.is_data.argmax() + 1 if self.is_data.any() else len(self.rows)
        full = [at for at in range(end) if self.is_full[at]]
        hits = {at: len(wanted.intersection(map(name_key, self.rows[at]))) for at in full}
        candidates = [at for at in full if hits[at] or self.has_words_for_numbers[at]]
        if not self.is_data.any():  # among text, a name may be a value too
            candidates = [at for at in candidates if at <= self._first_full_row() + 1]
        widest = max(map(len, self.rows[len(self.rows) // 2 :]))
        ranks = {
            at: (hits[at], not self._is_mostly_data(at), self.sizes[at] <= widest, self.sizes[at])
            for at in candidates
        }
        return max(ranks, key=ranks.__getitem__, default=None)

    def _is_mostly_data(self, at: int) -> bool:
        """A row of data may have a stray word, and be fuller than a header with merged cells."""
        numbers = self.text[at, self.numeric & self.values[at]]
        return sum(not YEAR.fullmatch(x) for x in numbers) > self.words[at].sum()

    def _lower_row_of_numbers(self, wanted: Collection[str]) -> int | None:
        """Return the first full row if it ends a header, as 2019 and 2020 do below "Sales"."""
        at = self._first_full_row()
        could_be_names = not self._is_mostly_data(at) or self._names_an_index(at - 1, at + 1)
        return at if at and could_be_names and self._header_rows(at, wanted)[0] < at else None

    def _header_rows(self, header: int, wanted: Collection[str]) -> tuple[int, int]:
        """Return the first row of the header and the row after its last.

        A row next to it is a part of it if the names are incomplete without that row, or if
        joining them gives more of the names that are wanted.
        """
        start, end = header, header + 1
        while end - start < MAX_HEADER_ROWS and self._subdivides(start, end):
            end += 1
        while end - start < MAX_HEADER_ROWS and start and self._completes(start - 1, end):
            start -= 1
        choices = [
            (first, first + rows)
            for rows in range(end - start, MAX_HEADER_ROWS + 1)
            for first in range(max(0, end - rows), min(start + 1, len(self.rows) - rows))
        ]

        def hits(rows: tuple[int, int]) -> int:
            """A row below may be data, so no column is called by its cell alone."""
            names = joined_names(self.rows[slice(*rows)], wanted if rows[1] == end else ())
            return _hits(names, wanted)

        return max(choices, key=hits, default=(start, end))

    def _unclear(self, start: int, end: int) -> Array:
        """Mark the columns that these rows leave without a name of their own. Blanks before the
        first name don't count, since an index has none."""
        names = pd.Series(joined_names(self.text[start:end].tolist()))
        is_named = (names != "").to_numpy()
        repeated = names.duplicated(keep=False).to_numpy()
        has_cells = (self.text[end:] != "").any(axis=0)
        return np.where(is_named, repeated, is_named.cumsum() > 0) & has_cells

    def _subdivides(self, start: int, at: int) -> bool:
        """Whether this row has names for the columns that share a name in the rows above it."""
        if at + 1 >= len(self.rows):
            return False
        row, unclear = self.text[at], self._unclear(start, at)
        if not (unclear & (row != "")).any():
            return False
        if self._names_an_index(start, at + 1):
            return True
        numbers = row[self.numeric & self.values[at]]
        if self.has_words_for_numbers[at] and not len(numbers):
            return not self._recurs(at)
        # Other names could be data, unless they are years or stand only below the shared names.
        are_years = len(numbers) > 1 and all(map(YEAR.fullmatch, numbers))
        is_shared = unclear | np.append(unclear[1:], False)
        is_blank_below = (row == "")[(self.text[at - 1] != "") & ~is_shared]
        fits = is_blank_below.any() and is_blank_below.all()
        return (are_years or fits) and not (self.text[at + 1] == row)[row != ""].all()

    def _completes(self, at: int, end: int) -> bool:
        """Whether this row names columns that the rows below it don't. A title names none."""
        if not self.text[at, 1:].any():
            return False
        if self._names_an_index(at, end):
            return True
        return self._unclear(at, end).sum() < self._unclear(at + 1, end).sum()

    def _names_an_index(self, start: int, at: int) -> bool:
        """Below a header of several rows, pandas gives the index's names a row of their own."""
        if at + 1 >= len(self.rows) or self.text[start, 0]:
            return False
        levels = self.sizes[at]
        return bool(self.words[at, :levels].all() and not self.text[start, :levels].any())

    def _names(self, start: int, end: int, header: int, wanted: Collection[str]) -> list[str]:
        """A model that knows its columns by just one of the rows gets that row's names."""
        names = joined_names(self.rows[start:end], wanted)
        alone = [cell or f"Unnamed: {at}" for at, cell in enumerate(self.rows[header])]
        return alone if 1 < len(wanted) == _hits(alone, wanted) > _hits(names, wanted) else names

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
        """Below the header: a row of units or labels, or the two that Qualtrics adds."""
        below = header + 1
        if len(self.rows) < below + 4:
            return 0
        if all(cell.startswith('{"ImportId"') for cell in self.rows[below + 1]):
            return 2
        row = self.text[below]
        has_units = self.has_words_for_numbers[below] or "-" in row[self.numeric]
        is_bare = all(map(BRACKETED.fullmatch, row[~self.numeric]))
        labels = row[self.numeric & self.words[below]]
        has_labels = len(set(labels)) == self.numeric.sum() > 1
        recurs = ((self.text[below + 1 :] == row).any(axis=0) & (row != "")).any()
        return int(
            (has_labels or (has_units and is_bare)) and not (recurs or self.values[below].any())
        )


def _hits(names: list[str], wanted: Collection[str]) -> int:
    return len(set(map(name_key, wanted)).intersection(map(name_key, names)))
