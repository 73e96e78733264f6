"""A column as a file or a DataFrame has it. Each distinct cell is looked at once."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from lockstep.core.text import quote_text
from lockstep.tables.columns.dates import hours_shown_as_dates
from lockstep.tables.columns.frames import is_number
from lockstep.tables.columns.numbers import Readings
from lockstep_spec import Array

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MARKERS = ("na", "n/a", "nan", "nat", "<na>", "null", "\\n", "?", *SPREADSHEET_ERRORS)
# These stand for a missing number or date, but are categories like any other among words.
PLACEHOLDERS = ("-", "--", "\u2013", "\u2014", ".", "..", "none", "missing", "unknown")


class Cells:
    """Every array here has an entry for each distinct cell. `by_row` spreads one over the rows."""

    def __init__(
        self,
        column: pd.Series,
        missing: Sequence[str] = (),
        markers: Sequence[str] = MARKERS,
        date_system: int | None = None,
    ) -> None:
        self.date_system, self.are_durations = date_system, column.dtype.kind == "m"
        if self.are_durations:
            column = column / pd.Timedelta(hours=1)
        self.name, self._lines = str(column.name), column.index
        self._codes, self._distinct = pd.factorize(column, use_na_sentinel=False)
        self.counts = np.bincount(self._codes, minlength=len(self._distinct))
        self.is_boolean = pd.api.types.infer_dtype(self._distinct.dropna()) == "boolean"
        self._are_numbers = column.dtype.kind in "iuf"
        self._missing, self._markers = missing, ["", *markers, *map(str.lower, missing)]

    def by_row(self, values: Array) -> Array:
        return values[self._codes]

    @cached_property
    def text(self) -> pd.Series:
        text = pd.Series(self._distinct).astype("str").fillna("").str.strip().str.strip("\0")
        if not text.str.isascii().all():
            text = text.map(lambda cell: unicodedata.normalize("NFC", cell))
        return text

    @cached_property
    def readings(self) -> Readings:
        if self._are_numbers:
            values = self._distinct.to_numpy(float, na_value=np.nan)
            return Readings.of_numbers(values, "h" if self.are_durations else "")
        found = Readings.of(self.text)
        if self._distinct.dtype == object:  # Cells that are numbers already need no reading.
            own = np.array([is_number(cell) for cell in self._distinct], bool)
            found.with_point[own] = found.with_comma[own] = self._distinct[own].astype(float)
        if self.date_system:
            hours = hours_shown_as_dates(self._distinct.tolist(), self.date_system)
            own = ~np.isnan(hours)
            found.with_point[own] = found.with_comma[own] = hours[own]
            found.units[own] = "h"
        return found

    @cached_property
    def filled(self) -> Array:
        """A marker that is a number matches however that is written: -200, -200.0 or -200,0."""
        if self._are_numbers:
            filled = self.readings.readable
        else:
            filled = ~self.text.str.lower().isin(self._markers).to_numpy()
        if self._missing:
            marked = Readings.of(pd.Series(self._missing, dtype="str")).values(".")
            filled &= ~np.isin(self.readings.values(self.readings.mark_shown()), marked)
        return filled

    @cached_property
    def stated(self) -> Array:
        """Filled, and with more than a placeholder."""
        if self._are_numbers:
            return self.filled
        return self.filled & ~self.text.str.lower().isin(PLACEHOLDERS).to_numpy()

    @property
    def are_codes(self) -> bool:
        """As a postcode's leading zeros show."""
        return not self._are_numbers and self.text[self.filled].str.fullmatch("0[0-9]{3,}").any()

    def labels(self) -> Array:
        """Empty where a cell is missing."""
        return np.where(self.filled, self.text.to_numpy(object), "")

    def example(self, among: Array) -> str:
        row = self.by_row(among).argmax()
        place = f"{self._lines.name or 'row'} {self._lines[row]}"
        return f"{quote_text(self.text[self._codes[row]])} in {place}"

    def rows(self, among: Array) -> int:
        return int(self.counts[among].sum())
