"""What kind of column this is, and whether there is anything to learn from it."""

import re
from typing import Literal

import numpy as np

from lockstep.columns.cells import Cells
from lockstep.columns.column import are_numbers
from lockstep.columns.dates import look_like_dates, seconds_of_serials
from lockstep.columns.labels import usual_spellings
from lockstep_spec import Array

Kind = Literal["number", "date", "category"]

FEW = 10  # distinct values
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|fecha)($|[\W_]))|Date")
COUNTER_NAME = re.compile(
    r"(?i:^(unnamed: \d+|index|row|key|#)$|(^|[\W_])(no|nr|number)\.?$"
    r"|^(row|customer|client|user|patient|passenger|employee|order|record)(id|no|number)$)"
)


def kind_of(cells: Cells) -> Kind:
    if mostly(cells, are_numbers(cells)) and not cells.are_codes:
        serials = seconds_of_serials(cells.readings.values(".")[cells.stated])
        if DATE_NAME.search(cells.name) and not np.isnan(serials).any():
            return "date"
        # One value beside empty cells is a tick in a box.
        is_a_tick = cells.stated.sum() == 1 and not cells.stated.all()
        return "category" if is_a_tick else "number"
    return "date" if mostly(cells, look_like_dates(cells.labels().tolist())) else "category"


def mostly(cells: Cells, fitting: Array) -> bool:
    """Whether the other cells are strays. In 0, 1, 2 and 3+ they are not: those are categories."""
    fitting, strays = fitting & cells.stated, cells.stated & ~fitting
    are_rare = 50 * cells.rows(strays) < cells.rows(fitting)
    are_few = fitting.sum() > FEW and strays.sum() <= max(3, fitting.sum() / 10)
    return bool(are_rare or are_few)


def useless(cells: Cells, kind: Kind) -> str | None:
    """Why a column is left out, if it is."""
    if not cells.filled.any():
        return "empty"
    if cells.filled.all() and len(cells.counts) <= FEW and _are_all_one(cells):
        return "constant"
    counts = np.sort(cells.counts[cells.filled])
    seldom_repeats = len(counts) >= FEW and counts.mean() < 5
    if (
        kind == "category"
        and seldom_repeats
        and counts[-FEW:].sum() < max(FEW + 1, counts.sum() / 2)
    ):
        return "identifier or free text"
    if kind == "number" and seldom_repeats and _are_whole(cells):
        if ID_NAME.search(cells.name) or COUNTER_NAME.search(cells.name):
            return "identifier"
        values = cells.by_row(cells.readings.values("."))
        if values[0] in (0, 1) and (np.diff(values) == 1).all():
            return "row number"
    return None


def is_a_code(cells: Cells) -> bool:
    """Such as store_id: its numbers have no order."""
    return bool(ID_NAME.search(cells.name)) and _are_whole(cells)


def _are_all_one(cells: Cells) -> bool:
    counts = dict(zip(cells.labels(), cells.counts, strict=True))
    return len(set(usual_spellings(counts).values())) == 1


def _are_whole(cells: Cells) -> bool:
    values = cells.readings.values(".")[are_numbers(cells)]
    return bool((values == np.round(values)).all())
