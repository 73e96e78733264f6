"""From a sheet's rows to its table."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import pandas as pd

from lockstep.core.limits import check_table_size
from lockstep.core.text import join_truncated, pluralize, quote_text
from lockstep.errors import BadInput
from lockstep.tables.columns.labels import clean_name
from lockstep.tables.files.footer import up_to_the_end, without_totals
from lockstep.tables.files.header import (
    ROWS_SAMPLED,
    ExpectedColumns,
    HeaderDetector,
    HeaderPosition,
    Row,
)

CELLS_AT_ONCE = 2**20


class RawTable(NamedTuple):
    frame: pd.DataFrame  # its columns go by position, and its index is each row's line
    header: list[str] | None  # as it is written
    notes: list[str]


def parse_rows(
    rows: Iterator[Row], name: str, header: bool | None, expected: ExpectedColumns
) -> RawTable:
    """If the user says whether there is a header, the table begins with the first row."""
    head: list[Row] = []
    for row in rows:
        check_table_size(1, len(row.cells), name)
        head.append(row)
        if len(head) >= ROWS_SAMPLED and not row.is_empty:
            break
    if not (sample := [row for row in head if not row.is_empty]):
        raise BadInput(f"{name} is empty.")
    top = HeaderDetector(sample).top(expected) if header is None else HeaderPosition(0, int(header))
    first, notes = sample[top.start], [*_about_the_top(sample, top, told=header is not None)]

    if top.data > top.start:
        has_row_names = _has_row_names(first, sample[top.data :])
        names = top.names or [""] * has_row_names + [*map(str, first.cells)]
        width, start = len(names), sample[top.data - 1].line + 1
    else:
        [(width, _)] = Counter(len(row.cells) for row in sample[top.start :]).most_common(1)
        names, start = None, first.line
    below = up_to_the_end((row for row in chain(head, rows) if row.line >= start), width, notes)
    if top.has_numbers:
        below = _without_repeats(below, sample[top.start : top.start + top.header_rows], notes)
    frame = _frame(_fitted(below, width, name, notes), width, name)
    if frame.empty:
        raise BadInput(f"{name} has a header, but no rows.")
    return RawTable(without_totals(frame, notes), names, notes)


def with_column_names(body: RawTable, name: str) -> pd.DataFrame:
    """A column with values and no name is named as in pandas. One with neither is none,
    and neither is an exact copy of an earlier column, name and all."""
    frame = body.frame
    if body.header is None:
        return frame.rename(columns=str)
    names = {
        at: each or f"Unnamed: {at}"
        for at, each in enumerate(map(clean_name, body.header))
        if each or not is_empty(frame[at])
    }
    for each, count in Counter(names.values()).items():
        if count > 1:
            first, *others = (at for at in names if names[at] == each)
            for at in others:
                places = f"columns {first + 1} and {at + 1}"
                if not frame[at].equals(frame[first]):
                    raise BadInput(
                        f"{name} has duplicate headers: {places} are called {each}. Rename one."
                    )
                body.notes.append(f"Read {each} once, since {places} are the same.")
                del names[at]
    return frame[list(names)].set_axis(list(names.values()), axis=1)


def is_empty(column: pd.Series) -> bool:
    return not column.astype("str").fillna("").str.strip().ne("").any()


def _about_the_top(sample: list[Row], top: HeaderPosition, told: bool) -> Iterator[str]:
    def opening(row: Row) -> str:
        return f"{quote_text(next(filter(None, row.texts)))} in line {row.line}"

    if top.start:
        lines = pluralize(top.start, "line")
        yield f"Passed over {lines} above the table, from {opening(sample[0])}."
    end = top.start + top.header_rows
    if top.names:
        yield f"Named the columns from lines {sample[top.start].line} to {sample[end - 1].line}."
    for row in sample[end : top.data]:
        yield f"Passed over the units or labels from {opening(row)}."
    names = sample[top.start].texts
    if top.data > top.start and not told and all(map(str.isdecimal, names)):
        yield f"Took {join_truncated(names, 3)} for a header."


def _has_row_names(header: Row, rows: list[Row]) -> bool:
    """R writes them without a name above, not even an empty one."""
    are_longer = all(len(row.cells) == len(header.cells) + 1 for row in rows)
    are_distinct = len({row.cells[0] for row in rows}) == len(rows) > 2
    return are_longer and are_distinct and any(row.texts[-1] for row in rows)


def _without_repeats(rows: Iterable[Row], header: list[Row], notes: list[str]) -> Iterator[Row]:
    """Files that were joined may repeat their header."""
    repeats, header_cells = [], [row.cells for row in header]
    for row in rows:
        if row.cells in header_cells:
            repeats.append(row.line)
        else:
            yield row
    if repeats:
        notes.append(f"Passed over the header where it recurs, first in line {repeats[0]}.")


def _fitted(rows: Iterable[Row], width: int, name: str, notes: list[str]) -> Iterator[Row]:
    """Each with a cell for every column. A blank line is a row only in a table of one column."""
    short = []
    for row in rows:
        if len(row.cells) == width:
            yield row
        elif any(row.texts[width:]):
            raise BadInput(
                f"Line {row.line} of {name} has {len(row.cells)} cells, but the table has "
                f"{pluralize(width, 'column')}. Quote a cell that holds the separator, and give "
                "every column a name."
            )
        elif width == 1 or not row.is_empty:
            short += [row.line] * (0 < len(row.cells) < width)
            yield Row(row.line, (row.cells + [""] * width)[:width])
    if short:
        notes.append(
            f"Too few cells in {pluralize(len(short), 'row')}, first in line {short[0]}. The last "
            "columns count as missing there."
        )


def _frame(rows: Iterator[Row], width: int, name: str) -> pd.DataFrame:
    """A piece at a time, since pandas keeps text in a fraction of the memory that lists take."""
    pieces, count = [], 0
    while piece := list(islice(rows, CELLS_AT_ONCE // width)):
        check_table_size(count := count + len(piece), width, name)
        lines, cells = zip(*piece, strict=True)
        pieces.append(pd.DataFrame(list(cells), pd.Index(lines, name="line")))
    return pd.concat(pieces) if pieces else pd.DataFrame()
