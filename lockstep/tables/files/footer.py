"""What stands below a table: empty rows, notes and totals."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from lockstep.core.text import quote_text
from lockstep.tables.columns.cells import Cells
from lockstep.tables.files.header import Row

MAX_NOTES = 20
TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)
SENTENCE = re.compile(r".*: .*|(\S+ ){4}.*", re.DOTALL)


def up_to_the_end(rows: Iterable[Row], width: int, notes: list[str]) -> Iterator[Row]:
    """Empty rows at the end, however many, are held back along with the last filled ones."""
    held: list[Row] = []
    for row in rows:
        held.append(row)
        if len(held) > 2 * MAX_NOTES and not row.is_empty:
            yield from held[:-MAX_NOTES]
            del held[:-MAX_NOTES]
    while held and (held[-1].is_empty or (len(held) > 1 and _is_a_note(held[-1], width))):
        if not (row := held.pop()).is_empty:
            notes.append(f"Passed over the note in line {row.line}: {quote_text(row.texts[0])}.")
    yield from held


def without_totals(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A last row is one of totals if it says so, and a column does add up to it."""
    label = next(filter(None, (str(cell).strip() for cell in frame.iloc[-1])), "")
    if len(frame) < 3 or not TOTAL.fullmatch(label):
        return frame
    if not any(_adds_up(Cells(column)) for _, column in frame.items()):
        notes.append(
            f"Kept line {frame.index[-1]}, since no column adds up to its {quote_text(label)}."
        )
        return frame
    notes.append(f"Passed over the totals in line {frame.index[-1]}.")
    return frame[:-1]


def _is_a_note(row: Row, width: int) -> bool:
    """It stands alone on its line, and either has no separator or is a sentence."""
    first, *others = row.texts
    if width == 1 or any(others):
        return False
    return not others or (width > 2 and bool(SENTENCE.fullmatch(first)))


def _adds_up(cells: Cells) -> bool:
    values = cells.by_row(cells.readings.values(cells.readings.mark_shown()))
    return bool(values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3))
