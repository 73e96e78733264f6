"""Inferring whether a column holds numbers, dates or categories, and whether to drop it."""

import re

import numpy as np

from lockstep.core.limits import MAX_CATEGORIES
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.column import Kind, number_mask
from lockstep.tables.columns.dates import date_mask, serials_to_seconds, split_dates, to_seconds
from lockstep.tables.columns.labels import canonical_spellings
from lockstep.tables.columns.words import normalize_texts
from lockstep_spec import Array

FEW_VALUES = 10
FREE_TEXT = "identifier or free text"
MIN_PROSE_WORDS, PROSE_SAMPLE = 5, 200
MAX_STRAY_SHARE = 0.02  # of the rows, for words in a column of numbers or dates
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
DATE_NAME = re.compile(r"(?i:(^|[\W_])(?<!to.)(date|datum|fecha)($|[\W_]))|(?<!To)Date")
SERIAL_NAME = re.compile(
    r"(?i:^unnamed: \d+$|^(row|customer|client|user|patient|passenger|employee|order|record|account"
    r"|invoice|serial|phone)[\W_]?(id|no\.?|number)$)"
)
COUNTER_NAME = re.compile(r"(?i:^(index|row|key|#)$|(^|[\W_])(no|nr|number)\.?$)")


def infer_kind(cells: Cells) -> Kind:
    """Return "number" or "date" if nearly all cells are of that kind, and otherwise "category"."""
    if nearly_all(cells, number_mask(cells)) and not cells.has_codes:
        if DATE_NAME.search(cells.name):
            days = cells.numbers.values(".")[cells.has_value]
            if not np.isnan(serials_to_seconds(days, cells.date_system)).any():
                return "date"
        is_checkbox = cells.has_value.sum() == 1 and not cells.has_value.all()  # ticked or blank
        return "category" if is_checkbox else "number"
    text = cells.labels().tolist()
    if not nearly_all(cells, date_mask(text)):
        return "category"
    return "date" if nearly_all(cells, ~np.isnan(to_seconds(split_dates(text)))) else "category"


def nearly_all(cells: Cells, mask: Array) -> bool:
    """Return whether the values outside the mask are just strays, unlike 3+ among 0, 1 and 2."""
    inside, strays = mask & cells.has_value, cells.has_value & ~mask
    are_rare = cells.count_rows(strays) < MAX_STRAY_SHARE * cells.count_rows(inside)
    are_few = inside.sum() > FEW_VALUES and strays.sum() <= max(3, inside.sum() / 10)
    return bool(are_rare or are_few)


def reason_to_drop(cells: Cells, kind: Kind) -> str | None:
    """Return why nothing can be learnt from the column, or None if it should be kept."""
    if not cells.filled.any():
        return "empty"
    if cells.filled.all() and len(cells.counts) <= FEW_VALUES:
        spellings = canonical_spellings(dict(zip(cells.labels(), cells.counts, strict=True)))
        if len(set(spellings.values())) == 1:
            return "constant"
    counts = np.sort(cells.counts[cells.filled])
    min_rows_per_value = 5 if len(counts) > 2 * MAX_CATEGORIES else 2.5
    if len(counts) < FEW_VALUES or counts.mean() >= min_rows_per_value:
        return None
    if kind == "category":
        has_common_values = counts[-FEW_VALUES:].sum() > max(FEW_VALUES, counts.sum() / 2)
        return None if has_common_values else FREE_TEXT
    if kind == "date" or not _are_integers(cells):
        return None
    values = cells.by_row(cells.numbers.values("."))
    steps = np.diff(values)
    # "Reynolds number" is named like a counter, but doesn't go up row by row.
    is_counter = COUNTER_NAME.search(cells.name) and np.mean(steps == 1) > 0.5
    if ID_NAME.search(cells.name) or SERIAL_NAME.search(cells.name) or is_counter:
        return "identifier"
    return "row number" if values[0] in (0, 1) and (steps == 1).all() else None


def is_prose(cells: Cells) -> bool:
    """Return whether a typical cell has several words, unlike a name or a code."""
    texts = normalize_texts(cells.labels()[cells.filled][:PROSE_SAMPLE])
    counts = [sum(not re.search(r"\d", word) for word in text.split()) for text in texts]
    return bool(np.median(counts) >= MIN_PROSE_WORDS)


def is_numeric_code(cells: Cells) -> bool:
    """Return whether the column holds integers that have no order, as store_id does."""
    return bool(ID_NAME.search(cells.name)) and _are_integers(cells)


def _are_integers(cells: Cells) -> bool:
    values = cells.numbers.values(".")[number_mask(cells)]
    return bool((values == np.round(values)).all())
