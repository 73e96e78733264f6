"""Which of a sheet's first rows names the columns, and which hold a title or units."""

from collections.abc import Collection
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lockstep.columns.cells import MARKERS, PLACEHOLDERS
from lockstep.columns.dates import look_like_dates
from lockstep.columns.labels import bare
from lockstep.columns.numbers import Readings

ROWS_SAMPLED = 100
COLUMNS_SAMPLED = 1000  # half from each end


class Row(NamedTuple):
    line: int  # from 1, as an editor or a spreadsheet shows it
    cells: list[Any]

    @property
    def texts(self) -> list[str]:
        """A workbook has a heading such as 2024 as a float."""
        return [
            f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip() for cell in self.cells
        ]

    @property
    def is_empty(self) -> bool:
        return not any(str(cell).strip() for cell in self.cells)


class Top(NamedTuple):
    """Positions among the rows."""

    start: int  # of the table. A title may stand above it
    has_header: bool
    has_units: bool  # in the row below the header


def find_top(rows: list[Row], header: bool | None, wanted: Collection[str]) -> Top:
    """A header is text above numbers or dates. Among text alone, it is what doesn't recur."""
    columns = list(zip_longest(*(row.texts for row in rows), fillvalue=""))
    if len(columns) > COLUMNS_SAMPLED:
        columns = columns[: COLUMNS_SAMPLED // 2] + columns[-COLUMNS_SAMPLED // 2 :]
    text = np.array(columns, object).T
    filled, (values, words) = text != "", values_and_words(text)
    lower = slice(len(rows) // 2, None)
    numeric = values[lower].sum(axis=0) > words[lower].sum(axis=0)
    sizes = filled.sum(axis=1)
    full = 2 * sizes > np.median(sizes[lower])

    is_data = full & values[:, numeric].any(axis=1) & ~words[:, numeric].any(axis=1)
    above = sizes[: is_data.argmax()] * full[: is_data.argmax()] if is_data.any() else sizes[:0]
    if above.any():
        start, is_header = int(above.argmax()), True
    else:
        start = int((sizes >= max(sizes.max() - 1, sizes.max() / 2 + 0.5)).argmax())
        start = min(start, int(is_data.argmax())) if is_data.any() else start
        others = text[(text != text[start]).any(axis=1)]
        recurs = (others == text[start]).any(axis=0)[filled[start]]
        is_header = not is_data[start] and 2 * recurs.sum() < len(recurs)
        is_header = is_header or _names_columns(rows[start].texts, wanted)
    if not (has_header := is_header if header is None else header) or start + 2 >= len(rows):
        return Top(start, has_header, has_units=False)

    below = start + 1
    units = words[below] | (text[below] == "-")
    recurs = (text[below + 1 :] == text[below]).any(axis=0) & filled[below]
    has_units = units[numeric].any() and not (values[below] | recurs).any()
    return Top(start, True, bool(has_units))


def values_and_words(text: Any) -> tuple[Any, Any]:
    """Which of these cells are numbers or dates, and which are other text that isn't missing."""
    cells = pd.Series(np.ravel(text), dtype="str")
    values = Readings.of(cells).readable | look_like_dates(cells.tolist())
    words = ~values & ~cells.str.lower().isin(["", *MARKERS, *PLACEHOLDERS]).to_numpy()
    return values.reshape(np.shape(text)), words.reshape(np.shape(text))


def _names_columns(row: list[str], wanted: Collection[str]) -> bool:
    """Names may be numbers too: years, wavelengths, or the 0, 1, 2 that pandas writes."""
    names = [bare(name) for name in wanted]
    if len(row) > 2 and [cell for cell in row if cell] == [*map(str, range(sum(map(bool, row))))]:
        return True
    are_positions = all(name.isdecimal() and int(name) < len(row) for name in names)
    return set(names) <= set(map(bare, row)) and (not are_positions or len(names) > 3)
