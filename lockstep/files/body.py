"""From a sheet's rows to its table: without a title, units, totals or notes."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import pandas as pd

from lockstep.columns.labels import plain, tidy_name
from lockstep.errors import BadInput, counted, quoted
from lockstep.files.header import ROWS_SAMPLED, Row, find_top, values_and_words
from lockstep.limits import require_a_table_of

CELLS_AT_ONCE = 2**20
ROWS_BELOW = 20  # that may be totals or notes
TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)


class Body(NamedTuple):
    frame: pd.DataFrame  # its index is each row's line
    has_header: bool
    notes: list[str]


def body_of(rows: Iterator[Row], name: str, header: bool | None, wanted: Collection[str]) -> Body:
    head: list[Row] = []
    for row in rows:
        require_a_table_of(1, len(row.cells), name)
        head.append(row)
        if len(head) >= ROWS_SAMPLED and not row.is_empty:
            break
    if not (sample := [row for row in head if not row.is_empty]):
        raise BadInput(f"{name} is empty.")
    top = find_top(sample, header, wanted)
    first, notes = sample[top.start], []
    if top.start:
        title = f"{counted(top.start, 'line')} above the table"
        notes.append(f"Passed over {title}, from {_opening(sample[0])}.")
    if top.has_units:
        units = sample[top.start + 1]
        notes.append(f"Passed over the units in line {units.line}, from {_opening(units)}.")

    last_above = first.line - 1
    if top.has_header:
        last_above, width = sample[top.start + top.has_units].line, len(first.cells)
    else:
        [(width, _)] = Counter(len(row.cells) for row in sample[top.start :]).most_common(1)
    below = (row for row in chain(head, rows) if row.line > last_above)
    heading = first.cells if top.has_header else None
    frame = _frame(_fitted(_up_to_the_end(below, notes), width, heading, name, notes), width, name)
    if frame.empty:
        raise BadInput(f"{name} has a header, but no rows.")
    return Body(named(frame, first.texts if top.has_header else None, name), top.has_header, notes)


def named(frame: pd.DataFrame, header: list[str] | None, name: str) -> pd.DataFrame:
    """A column with neither a name nor a value is none. One with values is named as in pandas."""
    given = [tidy_name(each) for each in header] if header else [""] * frame.shape[1]
    names = {
        at: each or (f"Unnamed: {at}" if header else str(at))
        for at, each in enumerate(given)
        if each or frame.iloc[:, at].astype("str").str.strip().fillna("").ne("").any()
    }
    for each, count in Counter(names.values()).items():
        if count > 1:
            places = " and ".join(str(at + 1) for at in names if names[at] == each)
            raise BadInput(
                f"{name} has duplicate headers: columns {places} are called {each}. Rename one."
            )
    return frame.iloc[:, list(names)].set_axis(list(names.values()), axis=1)


def _up_to_the_end(rows: Iterable[Row], notes: list[str]) -> Iterator[Row]:
    """Empty rows at the end, however many, are held back along with the last filled ones."""
    held: list[Row] = []
    for row in rows:
        held.append(row)
        if len(held) > 2 * ROWS_BELOW and not row.is_empty:
            yield from held[:-ROWS_BELOW]
            del held[:-ROWS_BELOW]
    while held and (held[-1].is_empty or _is_below_the_table(held[-1], held[:-1])):
        if not (row := held.pop()).is_empty:
            notes.append(f"Passed over line {row.line}, below the table: {_opening(row)}.")
    yield from held


def _is_below_the_table(row: Row, above: list[Row]) -> bool:
    """A row of totals, or a note that stands alone on its line."""
    first, *others = filter(None, row.texts)
    width = max((len(each.cells) for each in above), default=0)
    if not others:
        is_prose = " " in first and first == row.texts[0] and values_and_words([first])[1][0]
        return width > 1 and (len(row.cells) == 1 or (width > 2 and is_prose))
    recurs = any(first in each.texts for each in above)
    return bool(TOTAL.fullmatch(first)) and not recurs and not values_and_words(others)[1].any()


def _fitted(
    rows: Iterable[Row], width: int, heading: list[str] | None, name: str, notes: list[str]
) -> Iterator[Row]:
    """Each with a cell for every column. Files that were joined may repeat their header."""
    short, repeated = [], []
    for row in rows:
        if row.cells == heading and not all(text.isdecimal() for text in row.texts):
            repeated.append(row.line)
        elif len(row.cells) == width:
            yield row
        elif any(row.texts[width:]):
            raise BadInput(
                f"Line {row.line} of {name} has {len(row.cells)} cells, but the table has "
                f"{counted(width, 'column')}. Quote a cell that holds the separator, and give "
                "every column a name."
            )
        elif not row.is_empty:
            short += [row.line] * (len(row.cells) < width)
            yield Row(row.line, (row.cells + [""] * width)[:width])
    if repeated:
        notes.append(f"Passed over the header where it recurs, first in line {repeated[0]}.")
    if short:
        notes.append(
            f"Too few cells in {counted(len(short), 'row')}, first in line {short[0]}. The last "
            "columns count as missing there."
        )


def _frame(rows: Iterator[Row], width: int, name: str) -> pd.DataFrame:
    """A piece at a time, since pandas keeps text in a fraction of the memory that lists take."""
    pieces, count = [], 0
    while piece := list(islice(rows, CELLS_AT_ONCE // width)):
        require_a_table_of(count := count + len(piece), width, name)
        lines, cells = zip(*piece, strict=True)
        pieces.append(pd.DataFrame(list(cells), pd.Index(lines, name="line")))
    return pd.concat(pieces) if pieces else pd.DataFrame()


def _opening(row: Row) -> str:
    return quoted(plain(next(filter(None, row.texts))))
