"""Finding a table's header among a file's first rows, and joining a header of several rows."""

import re
from collections.abc import Collection
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from lockstep.tables.columns.cells import NA_MARKERS, PLACEHOLDERS
from lockstep.tables.columns.dates import date_mask
from lockstep.tables.columns.labels import name_key
from lockstep.tables.columns.layout import CodePage, Layout
from lockstep.tables.columns.numbers import ParsedNumbers
from lockstep.tables.columns.strings import to_arrow
from lockstep.tables.files.rows import Row
from lockstep_spec import Array

SAMPLE_ROWS = 100
SAMPLE_COLUMNS = 1000  # half from each end
MAX_HEADER_ROWS = 3
YEAR = re.compile(r"(19|20)\d\d")
BLANK_OR_BRACKETED = re.compile(r"-?|[(\[].*[)\]]")
PANDAS_BLANK = re.compile(r"Unnamed: \d+_level_\d+")  # how pandas writes a blank that it once read


class ExpectedColumns(NamedTuple):
    """What is known about a table before its file is read."""

    names: Collection[str]  # the target when training, or the model's columns when predicting
    numbered: bool = False  # the model was trained on a file without a header
    code_page: CodePage | None = None  # of the file that the model was trained on
    text: str | None = None  # the model's only column, if it reads texts

    @classmethod
    def of_model(cls, layout: Layout) -> "ExpectedColumns":
        names = [column.name for column in layout.columns]
        return cls(names, bool(layout.numbered), layout.code_page, layout.text)


class HeaderPosition(NamedTuple):
    """Where the header and the data begin, as indices into the non-empty rows."""

    start: int  # the table's first row, below any title
    data: int  # the first row below the header and its units. Equal to start without a header
    has_numbers: bool = False  # the table has a numeric column, so no data row equals the header
    header_rows: int = 1
    names: list[str] | None = None  # the joined names, if the header has several rows


class HeaderDetector:
    """Finds the header in a file's first non-empty rows. In this class, dates count as numbers."""

    def __init__(self, rows: list[Row], expected: ExpectedColumns) -> None:
        self.wanted, self.numbered = expected.names, expected.numbered
        self.rows = [row.texts for row in rows]
        columns = list(zip_longest(*self.rows, fillvalue=""))
        if len(columns) > SAMPLE_COLUMNS:
            columns = columns[: SAMPLE_COLUMNS // 2] + columns[-SAMPLE_COLUMNS // 2 :]
        self.text = np.array(columns, object).T
        self.sizes = (self.text != "").sum(axis=1)  # the number of filled cells in each row

        cells = pd.Series(self.text.ravel(), dtype="str")
        is_missing = cells.str.lower().isin(["", *NA_MARKERS, *PLACEHOLDERS]).to_numpy()
        is_number = ParsedNumbers.from_text(to_arrow(cells)).valid
        is_number[~is_number] = date_mask(cells[~is_number].tolist())
        self.is_number = is_number.reshape(self.text.shape)  # a mask of cells, as is is_word
        self.is_word = (~is_number & ~is_missing).reshape(self.text.shape)
        lower = slice(len(rows) // 2, None)  # The lower half shows which columns are numeric.
        self.numeric = self.is_number[lower].sum(axis=0) > self.is_word[lower].sum(axis=0)

        self.is_full: Array = 2 * self.sizes > np.median(self.sizes[lower])
        self.has_words_for_numbers = self.is_word[:, self.numeric].any(axis=1)
        has_numbers = self.is_number[:, self.numeric].any(axis=1)
        self.is_data = self.is_full & has_numbers & ~self.has_words_for_numbers
        # The first full row may be one cell short, as a header is above a column of row names.
        most = self.sizes.max()
        is_nearly_widest = (self.sizes >= most - 1) & (2 * self.sizes > most)
        self.first_full = int((self.is_data | is_nearly_widest).argmax())

    def detect(self) -> HeaderPosition:
        """Return which rows hold the header, and the row at which the data begins."""
        header = None if self.numbered else self._find_header_row()
        if header is None:  # The first full row may still be one, as in a table of text alone.
            start = self.first_full
            is_data = self.numbered or self.is_data[start] or self._recurs(start)
            has_header = self._has_numeric_names(start) or not is_data
            return HeaderPosition(start, start + 1 if has_header else start)
        (start, end), names = self._header_span(header), None
        if end - start > 1:
            names = _join_names(self.rows[start:end], self.wanted)
            # A model that knows its columns by just one of the rows gets that row's names.
            single = [cell or f"Unnamed: {i}" for i, cell in enumerate(self.rows[header])]
            if 1 < len(self.wanted) == self._count_wanted(single) > self._count_wanted(names):
                names = single
            if self._is_index_name_row(start, end):
                index_names = list(filter(None, self.rows[end]))
                names[: len(index_names)], end = index_names, end + 1
        data = end + self._count_unit_rows(end)
        return HeaderPosition(start, data, self.numeric.any(), end - start, names)

    def _find_header_row(self) -> int | None:
        """Return the row above the data with the most wanted names, or else the fullest one."""
        keys = {name_key(name) for name in self.wanted if not name.isdecimal()}
        end = self.is_data.argmax() + 1 if self.is_data.any() else len(self.rows)
        full = [i for i in range(end) if self.is_full[i]]
        hits = {i: len(keys.intersection(map(name_key, self.rows[i]))) for i in full}
        candidates = [i for i in full if hits[i] or self.has_words_for_numbers[i]]
        if not self.is_data.any():  # In a table of text, a name may also occur as a value.
            candidates = [i for i in candidates if i <= self.first_full + 1]
        widest = max(map(len, self.rows[len(self.rows) // 2 :]))

        def rank(i: int) -> tuple[int, bool, bool, int]:
            return hits[i], not self._is_mostly_data(i), self.sizes[i] <= widest, self.sizes[i]

        if candidates:
            return max(candidates, key=rank)
        # A row of numbers may still end a header, as 2019 and 2020 do below "Sales".
        row = self.first_full
        may_be_names = not self._is_mostly_data(row) or self._is_index_name_row(row - 1, row + 1)
        return row if row and may_be_names and self._header_span(row)[0] < row else None

    def _is_mostly_data(self, row: int) -> bool:
        """Return whether numbers other than years outnumber words. Data may have a stray word."""
        numbers = self.text[row, self.numeric & self.is_number[row]]
        return sum(not YEAR.fullmatch(cell) for cell in numbers) > self.is_word[row].sum()

    def _header_span(self, header: int) -> tuple[int, int]:
        """Return the header's first row and the row after its last.

        A neighbouring row belongs to the header if the names are incomplete without it, or if
        joining it gives more of the wanted names.
        """
        start, end = header, header + 1
        while end - start < MAX_HEADER_ROWS and self._is_lower_level(start, end):
            end += 1
        while end - start < MAX_HEADER_ROWS and start and self._is_upper_level(start - 1, end):
            start -= 1
        spans = [
            (first, first + height)
            for height in range(end - start, MAX_HEADER_ROWS + 1)
            for first in range(max(0, end - height), min(start + 1, len(self.rows) - height))
        ]

        def count_wanted(span: tuple[int, int]) -> int:
            # A row below `end` may be data, so its cells can't name a column by themselves.
            names = _join_names(self.rows[slice(*span)], self.wanted if span[1] == end else ())
            return self._count_wanted(names)

        return max(spans, key=count_wanted, default=(start, end))

    def _count_wanted(self, names: list[str]) -> int:
        return len(set(map(name_key, self.wanted)).intersection(map(name_key, names)))

    def _unnamed_columns(self, start: int, end: int) -> Array:
        """Return a mask of the columns that these rows leave with a blank or repeated name."""
        names = pd.Series(_join_names(self.text[start:end].tolist()))
        is_named = (names != "").to_numpy()
        is_repeated = names.duplicated(keep=False).to_numpy()
        has_cells = (self.text[end:] != "").any(axis=0)
        # Blanks before the first name don't count, since an index has no name.
        return np.where(is_named, is_repeated, is_named.cumsum() > 0) & has_cells

    def _is_lower_level(self, start: int, row: int) -> bool:
        """Return whether the row names columns that share a name in the header rows above it."""
        if row + 1 >= len(self.rows):
            return False
        cells, unnamed = self.text[row], self._unnamed_columns(start, row)
        if not (unnamed & (cells != "")).any():
            return False
        if self._is_index_name_row(start, row + 1):
            return True
        numbers = cells[self.numeric & self.is_number[row]]
        if self.has_words_for_numbers[row] and not len(numbers):
            return not self._recurs(row)
        # Other cells could be data, unless they are years or occur only below the shared names.
        are_years = len(numbers) > 1 and all(map(YEAR.fullmatch, numbers))
        is_shared = unnamed | np.append(unnamed[1:], False)
        is_blank_below = (cells == "")[(self.text[row - 1] != "") & ~is_shared]
        only_below_shared = is_blank_below.any() and is_blank_below.all()
        equals_next_row = (self.text[row + 1] == cells)[cells != ""].all()
        return (are_years or only_below_shared) and not equals_next_row

    def _is_upper_level(self, row: int, end: int) -> bool:
        """Return whether the row names columns that the header rows below it leave unnamed."""
        if not self.text[row, 1:].any():  # a title
            return False
        if self._is_index_name_row(row, end):
            return True
        return self._unnamed_columns(row, end).sum() < self._unnamed_columns(row + 1, end).sum()

    def _is_index_name_row(self, start: int, row: int) -> bool:
        """Return whether this is the row of index names that pandas writes below a MultiIndex."""
        if row + 1 >= len(self.rows) or self.text[start, 0]:
            return False
        levels = self.sizes[row]
        return bool(self.is_word[row, :levels].all() and not self.text[start, :levels].any())

    def _recurs(self, row: int) -> bool:
        """Return whether at least half the row's cells recur in their columns, unlike names."""
        cells = self.text[row]
        other_rows = self.text[(self.text != cells).any(axis=1)]
        recurs = (other_rows == cells).any(axis=0) | ~(self.is_word[row] | self.is_number[row])
        return 2 * recurs[cells != ""].sum() >= (cells != "").sum()

    def _has_numeric_names(self, row: int) -> bool:
        """Return whether the row is pandas' 0, 1, 2, or has all the wanted names, such as years."""
        cells = [cell for cell in self.rows[row] if cell]
        if len(cells) > 2 and cells == [*map(str, range(len(cells)))]:
            return True
        are_positions = all(name.isdecimal() and int(name) < len(cells) for name in self.wanted)
        return set(self.wanted) <= set(cells) and not (are_positions and len(self.wanted) < 4)

    def _count_unit_rows(self, row: int) -> int:
        """Return 1 if the row holds units or labels, 2 if it begins Qualtrics' two rows, else 0."""
        if len(self.rows) < row + 4:
            return 0
        if all(cell.startswith('{"ImportId"') for cell in self.rows[row + 1]):
            return 2
        cells = self.text[row]
        has_units = self.has_words_for_numbers[row] or "-" in cells[self.numeric]
        has_only_units = has_units and all(map(BLANK_OR_BRACKETED.fullmatch, cells[~self.numeric]))
        has_labels = len(set(cells[self.numeric & self.is_word[row]])) == self.numeric.sum() > 1
        recurs = ((self.text[row + 1 :] == cells).any(axis=0) & (cells != "")).any()
        return int((has_labels or has_only_units) and not (recurs or self.is_number[row].any()))


def _join_names(rows: list[list[str]], wanted: Collection[str] = ()) -> list[str]:
    """Join the rows of a header into one name per column, such as "Maths total".

    A column is named by one level alone if that name is wanted and no other column has it.
    """
    columns: list[list[str]] = []
    for cells in zip_longest(*rows, fillvalue=""):
        parts = ["" if PANDAS_BLANK.fullmatch(cell) else cell for cell in cells]
        # A name with others below it covers the blank cells to its right, as a merged cell does.
        # A workbook and the CSV that is saved from it therefore get the same names.
        for level in range(next((level for level, part in enumerate(parts) if part), 0)):
            if columns and any(columns[-1][level + 1 :]):
                parts[level] = columns[-1][level]
        columns.append(parts)
    names = [" ".join(dict.fromkeys(filter(None, parts))) for parts in columns]
    absent = set(map(name_key, wanted)).difference(map(name_key, names))
    matches: dict[str, dict[int, str]] = {key: {} for key in absent}
    for i, parts in enumerate(columns if absent else []):
        for part in parts:
            if part and name_key(part) in absent:
                matches[name_key(part)][i] = part
    for by_column in matches.values():
        if len(by_column) == 1:
            [(i, part)] = by_column.items()
            names[i] = part
    return names
