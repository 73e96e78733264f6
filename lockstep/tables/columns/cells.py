"""The raw cells of one column, with each distinct cell parsed only once."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lockstep.core.text import quote_text
from lockstep.tables.columns import strings
from lockstep.tables.columns.dates import recover_durations
from lockstep.tables.columns.frames import is_number, text_column
from lockstep.tables.columns.numbers import LEADING_ZERO, ParsedNumbers, parse_measurements
from lockstep_spec import Array

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
NA_MARKERS = ("na", "n/a", "nan", "nat", "<na>", "null", "\\n", "?", *SPREADSHEET_ERRORS)
# These mean a missing value among numbers or dates, but are ordinary categories among words.
PLACEHOLDERS = ("-", "--", "\u2013", "\u2014", ".", "..", "none", "missing", "unknown")


class Cells:
    """A factorized column. Its arrays and masks have one entry per distinct cell, not per row.

    Only in a column of measurements, where few cells are equal, does each row count as distinct.
    """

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
        self.is_numeric = column.dtype.kind in "iuf"
        self._missing, self._markers = missing, ("", *markers, *map(str.lower, missing))
        self._is_text = isinstance(column.dtype, pd.StringDtype) or (
            column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) == "string"
        )
        self._codes: Array | slice
        self._measurements = None
        if self._is_text:
            text = strings.to_arrow(column)
            if not missing:
                self._measurements = parse_measurements(text, _lookup(self._markers))
            if self._measurements:
                self._codes, self._distinct = slice(None), column
                self.counts: Array = np.broadcast_to(1, len(column))
                return
            encoded = text.dictionary_encode()
            self._codes, self._distinct = encoded.indices.to_numpy(), encoded.dictionary
        else:
            self._codes, self._distinct = pd.factorize(column, use_na_sentinel=False)
        self.counts = np.bincount(np.asarray(self._codes), minlength=len(self._distinct))

    @property
    def _has_no_words(self) -> bool:
        return self.is_numeric or self._measurements is not None

    @property
    def is_boolean(self) -> bool:
        return not self._is_text and pd.api.types.infer_dtype(self._distinct.dropna()) == "boolean"

    def by_row(self, values: Array) -> Array:
        """Expand an array with one entry per distinct cell to one entry per row."""
        return values[self._codes]

    @cached_property
    def _strings(self) -> pa.Array:
        cells = self._distinct
        text = strings.to_arrow(cells if self._is_text else text_column(pd.Series(cells)))
        return strings.strip_and_normalize(text)

    @cached_property
    def text(self) -> pd.Series:
        """Return the cells as stripped, Unicode-normalized text."""
        return self._strings.to_pandas()

    @property
    def has_codes(self) -> bool:
        """Return whether any cell has digits with a leading zero, as a postcode may."""
        if self._has_no_words:
            return False
        return bool(strings.fullmatch(self._strings, LEADING_ZERO)[self.filled].any())

    @cached_property
    def numbers(self) -> ParsedNumbers:
        """Return the cells parsed as numbers. Cells that are numbers already keep their values."""
        if self._measurements:
            return self._measurements
        if self.is_numeric:
            values = self._distinct.to_numpy(float, na_value=np.nan)
            return ParsedNumbers.from_values(values, "h" if self.is_duration else "")
        numbers = ParsedNumbers.from_text(self._strings)
        if self._is_text:
            return numbers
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
    def has_units(self) -> bool:
        return not self._measurements and bool(np.count_nonzero(self.numbers.units))

    @cached_property
    def filled(self) -> Array:
        """Return a mask of the cells that are neither empty nor a marker for a missing value."""
        filled = self.numbers.valid if self._has_no_words else ~self._is_one_of(self._markers)
        if self._missing:
            markers = numeric_markers(tuple(self._missing))
            filled &= ~np.isin(self.numbers.values(self.numbers.infer_decimal_mark()), markers)
        return filled

    @cached_property
    def has_value(self) -> Array:
        """Return a mask of the cells that are filled, and not with a placeholder such as "-"."""
        if self._has_no_words:
            return self.filled
        return self.filled & ~self._is_one_of(PLACEHOLDERS)

    def _is_one_of(self, words: tuple[str, ...]) -> Array:
        return strings.to_numpy(pc.is_in(self._lower, options=_lookup(words)))

    @cached_property
    def _lower(self) -> pa.Array:
        is_ascii = strings.concatenate(self._strings).isascii()
        return pc.ascii_lower(self._strings) if is_ascii else pc.utf8_lower(self._strings)

    def labels(self) -> Array:
        """Return the cells as text, with an empty string for a missing value."""
        return np.where(self.filled, strings.to_numpy(self._strings), "")

    def quote_first(self, mask: Array) -> str:
        """Return the first cell in the mask and its position, such as `"n.d." in line 7`."""
        row = self.by_row(mask).argmax()
        position = f"{self._index.name or 'row'} {self._index[row]}"
        if isinstance(self._codes, slice):
            return f"{quote_text(self._distinct.iloc[row].strip())} in {position}"
        return f"{quote_text(self._strings[int(self._codes[row])].as_py())} in {position}"

    def count_rows(self, mask: Array) -> int:
        return int(np.count_nonzero(mask) if self._measurements else self.counts[mask].sum())


@cache
def numeric_markers(missing: tuple[str, ...]) -> Array:
    """Return the markers as numbers, since -200 also matches -200.0 and -200,0."""
    return ParsedNumbers.from_text(strings.to_arrow(missing)).values(".")


@cache
def _lookup(words: tuple[str, ...]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(strings.to_arrow(words))
