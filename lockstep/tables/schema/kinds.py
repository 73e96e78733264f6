"""What kind of column this is, and whether there is anything to learn from it."""

import re

import numpy as np

from lockstep.core.limits import MAX_CATEGORIES
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.column import Kind, are_numbers
from lockstep.tables.columns.dates import look_like_dates, seconds, seconds_of_serials
from lockstep.tables.columns.labels import canonical_spellings
from lockstep_spec import Array

FEW = 10  # distinct values
STRAY_SHARE = 0.02  # of the rows
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
DATE_NAME = re.compile(r"(?i:(^|[\W_])(?<!to.)(date|datum|fecha)($|[\W_]))|(?<!To)Date")
NUMBERED_NAME = re.compile(
    r"(?i:^unnamed: \d+$|^(row|customer|client|user|patient|passenger|employee|order|record|account"
    r"|invoice|serial|phone)[\W_]?(id|no\.?|number)$)"
)
COUNTER_NAME = re.compile(r"(?i:^(index|row|key|#)$|(^|[\W_])(no|nr|number)\.?$)")


def kind_of(cells: Cells) -> Kind:
    if mostly(cells, are_numbers(cells)) and not cells.are_codes:
        serials = seconds_of_serials(cells.readings.values(".")[cells.stated], cells.date_system)
        if DATE_NAME.search(cells.name) and not np.isnan(serials).any():
            return "date"
        # One value beside empty cells is a tick in a box.
        is_a_tick = cells.stated.sum() == 1 and not cells.stated.all()
        return "category" if is_a_tick else "number"
    text = cells.labels().tolist()
    are_dates = mostly(cells, look_like_dates(text)) and mostly(
        cells, ~np.isnan(seconds(text, None))
    )
    return "date" if are_dates else "category"


def mostly(cells: Cells, fitting: Array) -> bool:
    """Whether the other cells are strays. In 0, 1, 2 and 3+ they are not: those are categories."""
    fitting, strays = fitting & cells.stated, cells.stated & ~fitting
    are_rare = cells.rows(strays) < STRAY_SHARE * cells.rows(fitting)
    are_few = fitting.sum() > FEW and strays.sum() <= max(3, fitting.sum() / 10)
    return bool(are_rare or are_few)


def useless(cells: Cells, kind: Kind) -> str | None:
    """Why a column is left out, if it is."""
    if not cells.filled.any():
        return "empty"
    if cells.filled.all() and len(cells.counts) <= FEW and _are_all_one(cells):
        return "constant"
    counts = np.sort(cells.counts[cells.filled])
    rows_each = 5 if len(counts) > 2 * MAX_CATEGORIES else 2.5
    if len(counts) < FEW or counts.mean() >= rows_each:
        return None
    if kind == "category":
        has_common_values = counts[-FEW:].sum() > max(FEW, counts.sum() / 2)
        return None if has_common_values else "identifier or free text"
    return _counts_things(cells) if kind == "number" and _are_whole(cells) else None


def _counts_things(cells: Cells) -> str | None:
    """A Reynolds number has the name of a counter, but doesn't go up row by row."""
    values = cells.by_row(cells.readings.values("."))
    steps = np.diff(values)
    is_a_counter = COUNTER_NAME.search(cells.name) and np.mean(steps == 1) > 0.5
    if ID_NAME.search(cells.name) or NUMBERED_NAME.search(cells.name) or is_a_counter:
        return "identifier"
    return "row number" if values[0] in (0, 1) and (steps == 1).all() else None


def is_a_code(cells: Cells) -> bool:
    """Such as store_id: its numbers have no order."""
    return bool(ID_NAME.search(cells.name)) and _are_whole(cells)


def _are_all_one(cells: Cells) -> bool:
    counts = dict(zip(cells.labels(), cells.counts, strict=True))
    return len(set(canonical_spellings(counts).values())) == 1


def _are_whole(cells: Cells) -> bool:
    values = cells.readings.values(".")[are_numbers(cells)]
    return bool((values == np.round(values)).all())
