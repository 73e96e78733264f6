"""The raw cells of one column, with each distinct cell parsed only once."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from lockstep.core.text import quote_text
from lockstep.tables.columns.dates import recover_durations
from lockstep.tables.columns.frames import is_number, text_column
from lockstep.tables.columns.numbers import ParsedNumbers
from lockstep_spec import Array

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
NA_MARKERS = ("na", "n/a", "nan", "nat", "<na>", "null", "\\n", "?", *SPREADSHEET_ERRORS)
# These mean a missing value among numbers or dates, but are ordinary categories among words.
PLACEHOLDERS = ("-", "--", "\u2013", "\u2014", ".", "..", "none", "missing", "unknown")


class Cells:
    """A factorized column. Its arrays and masks have one entry per distinct cell, not per row."""

    def __init__(
        self,
        column: pd.Series,
        missing: Sequence[str] = (),  # the user's markers for a missing value
        markers: Sequence[str] = NA_MARKERS,
        date_system: int | None = None,
    ) -> None:
        self.date_system, self.is_duration = date_system, column.dtype.kind == "m"
        if self.is_duration:
            column = column / pd.Timedelta(hours=1)
        self.name, self._index = str(column.name), column.index
        self._codes, self._distinct = pd.factorize(column, use_na_sentinel=False)
        self.counts = np.bincount(self._codes, minlength=len(self._distinct))
        self.is_boolean = pd.api.types.infer_dtype(self._distinct.dropna()) == "boolean"
        self.is_numeric = column.dtype.kind in "iuf"
        self._missing, self._markers = missing, ["", *markers, *map(str.lower, missing)]

    def by_row(self, values: Array) -> Array:
        """Expand an array with one entry per distinct cell to one entry per row."""
        return values[self._codes]

    @cached_property
    def text(self) -> pd.Series:
        """Return the cells as stripped, Unicode-normalized text."""
        text = text_column(pd.Series(self._distinct)).fillna("").str.strip().str.strip("\0")
        if text.str.contains(r"[^\x00-\x7f]").any():
            text = text.map(lambda cell: unicodedata.normalize("NFC", cell))
        return text

    @cached_property
    def numbers(self) -> ParsedNumbers:
        """Return the cells parsed as numbers. Cells that are numbers already keep their values."""
        if self.is_numeric:
            values = self._distinct.to_numpy(float, na_value=np.nan)
            return ParsedNumbers.from_values(values, "h" if self.is_duration else "")
        numbers = ParsedNumbers.from_text(self.text)
        if self._distinct.dtype == object:
            mask = np.array([is_number(cell) for cell in self._distinct], bool)
            numbers.with_point[mask] = numbers.with_comma[mask] = self._distinct[mask].astype(float)
        if self.date_system:
            hours = recover_durations(self._distinct.tolist(), self.date_system)
            mask = ~np.isnan(hours)
            numbers.with_point[mask] = numbers.with_comma[mask] = hours[mask]
            numbers.units[mask] = "h"
        return numbers

    @cached_property
    def filled(self) -> Array:
        """Return a mask of the cells that are neither empty nor a marker for a missing value."""
        if self.is_numeric:
            filled = self.numbers.valid
        else:
            filled = ~self.text.str.lower().isin(self._markers).to_numpy()
        if self._missing:  # A numeric marker matches in any notation: -200, -200.0 or -200,0.
            markers = ParsedNumbers.from_text(pd.Series(self._missing, dtype="str")).values(".")
            filled &= ~np.isin(self.numbers.values(self.numbers.infer_decimal_mark()), markers)
        return filled

    @cached_property
    def has_value(self) -> Array:
        """Return a mask of the cells that are filled, and not with a placeholder such as "-"."""
        if self.is_numeric:
            return self.filled
        return self.filled & ~self.text.str.lower().isin(PLACEHOLDERS).to_numpy()

    def labels(self) -> Array:
        """Return the cells as text, with an empty string for a missing value."""
        return np.where(self.filled, self.text.to_numpy(object), "")

    def quote_first(self, mask: Array) -> str:
        """Return the first cell in the mask and its position, such as `"n.d." in line 7`."""
        row = self.by_row(mask).argmax()
        position = f"{self._index.name or 'row'} {self._index[row]}"
        return f"{quote_text(self.text[self._codes[row]])} in {position}"

    def count_rows(self, mask: Array) -> int:
        return int(self.counts[mask].sum())
