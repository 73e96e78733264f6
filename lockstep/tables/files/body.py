"""Building a table from a file's rows, without the title, units, footnotes and totals."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd

from lockstep.core.limits import check_table_size
from lockstep.core.text import join_truncated, pluralize, quote_text
from lockstep.errors import BadInput
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.frames import text_column
from lockstep.tables.columns.labels import clean_name
from lockstep.tables.files.header import (
    SAMPLE_ROWS,
    ExpectedColumns,
    HeaderDetector,
    HeaderPosition,
    Row,
)

CHUNK_CELLS = 2**20
MAX_FOOTNOTES = 20
TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)
SENTENCE = re.compile(r".*: .*|(\S+ ){4}.*", re.DOTALL)


class RawTable(NamedTuple):
    frame: pd.DataFrame  # its columns are numbered, and its index is each row's line in the file
    header: list[str] | None  # as it is written
    notes: list[str]


def parse_rows(
    rows: Iterator[Row], title: str, has_header: bool | None, expected: ExpectedColumns
) -> RawTable:
    """Return the table in these rows. If `has_header` is given, it begins with the first row."""
    head: list[Row] = []
    for row in rows:
        check_table_size(1, len(row.cells), title)
        head.append(row)
        if len(head) >= SAMPLE_ROWS and not row.is_empty:
            break
    if not (sample := [row for row in head if not row.is_empty]):
        raise BadInput(f"{title} is empty.")
    if has_header is None:
        header = HeaderDetector(sample, expected).detect()
        notes = list(_describe_header(sample, header))
    else:
        header, notes = HeaderPosition(0, int(has_header)), []

    first = sample[header.start]
    if header.data > header.start:
        index_name = [""] if _has_row_names(first, sample[header.data :]) else []
        names = header.names or [*index_name, *map(str, first.cells)]
        width, first_line = len(names), sample[header.data - 1].line + 1
    else:
        width = mode(len(row.cells) for row in sample[header.start :])
        names, first_line = None, first.line
    body = _drop_footer((row for row in chain(head, rows) if row.line >= first_line), width, notes)
    if header.has_numbers:
        header_rows = sample[header.start : header.start + header.header_rows]
        body = _drop_repeated_header(body, header_rows, notes)
    frame = _to_frame(_pad_rows(body, width, title, notes), width, title)
    if frame.empty:
        raise BadInput(f"{title} has a header, but no rows.")
    return RawTable(_drop_totals(frame, notes), names, notes)


def with_column_names(table: RawTable, title: str) -> pd.DataFrame:
    """Return the frame with named columns, without empty unnamed columns and exact duplicates."""
    frame = table.frame
    if table.header is None:
        return frame.rename(columns=str)
    positions: dict[str, int] = {}
    for i, name in enumerate(map(clean_name, table.header)):
        if name or not is_empty(frame[i]):
            name = name or f"Unnamed: {i}"  # as in pandas
            if (first := positions.setdefault(name, i)) != i:
                both = f"columns {first + 1} and {i + 1}"
                if not frame[i].equals(frame[first]):
                    raise BadInput(f"In {title}, {both} are both named {name}. Rename one.")
                table.notes.append(f"Read {name} only once, since {both} are identical.")
    return frame[list(positions.values())].set_axis(list(positions), axis=1)


def is_empty(column: pd.Series) -> bool:
    return not text_column(column).fillna("").str.strip().ne("").any()


def _describe_header(sample: list[Row], header: HeaderPosition) -> Iterator[str]:
    """Yield notes on the skipped rows above the data, and on an unusual header."""

    def first_cell(row: Row) -> str:
        return f"{quote_text(next(filter(None, row.texts)))} in line {row.line}"

    start, end = header.start, header.start + header.header_rows
    if start:
        lines = pluralize(start, "line")
        yield f"Skipped {lines} above the table, starting with {first_cell(sample[0])}."
    if header.names:
        yield f"Joined lines {sample[start].line} to {sample[end - 1].line} into column names."
    for row in sample[end : header.data]:
        yield f"Skipped a row of units or labels, starting with {first_cell(row)}."
    if header.data > start and all(map(str.isdecimal, sample[start].texts)):
        yield f"Read the numbers {join_truncated(sample[start].texts, 3)} as column names."


def _has_row_names(header: Row, rows: list[Row]) -> bool:
    """Return whether each row begins with a name that the header has no cell for, as R writes."""
    are_longer = all(len(row.cells) == len(header.cells) + 1 for row in rows)
    are_distinct = len({row.cells[0] for row in rows}) == len(rows) > 2
    return are_longer and are_distinct and any(row.texts[-1] for row in rows)


def _drop_footer(rows: Iterable[Row], width: int, notes: list[str]) -> Iterator[Row]:
    """Yield the rows, except for the footnotes and any number of empty rows at the end."""
    tail: list[Row] = []  # held back until more rows show that these aren't the end
    for row in rows:
        tail.append(row)
        if len(tail) > 2 * MAX_FOOTNOTES and not row.is_empty:
            yield from tail[:-MAX_FOOTNOTES]
            del tail[:-MAX_FOOTNOTES]
    while tail and (tail[-1].is_empty or (len(tail) > 1 and _is_footnote(tail[-1], width))):
        if not (row := tail.pop()).is_empty:
            notes.append(f"Skipped the footnote in line {row.line}: {quote_text(row.texts[0])}.")
    yield from tail


def _is_footnote(row: Row, width: int) -> bool:
    """Return whether only the first cell is filled, and it is a sentence or the only cell."""
    first, *others = row.texts
    if width == 1 or any(others):
        return False
    return not others or (width > 2 and bool(SENTENCE.fullmatch(first)))


def _drop_repeated_header(
    rows: Iterable[Row], header: list[Row], notes: list[str]
) -> Iterator[Row]:
    """Yield the rows, except for the copies of the header that concatenated files have."""
    lines, header_cells = [], [row.cells for row in header]
    for row in rows:
        if row.cells in header_cells:
            lines.append(row.line)
        else:
            yield row
    if lines:
        notes.append(f"Skipped the header where it is repeated, first in line {lines[0]}.")


def _pad_rows(rows: Iterable[Row], width: int, title: str, notes: list[str]) -> Iterator[Row]:
    """Yield each row with exactly `width` cells. Raise if a row has more filled cells."""
    short_lines = []
    for row in rows:
        if len(row.cells) == width:
            yield row
        elif any(row.texts[width:]):
            raise BadInput(
                f"Line {row.line} of {title} has {len(row.cells)} cells, but the table has "
                f"{pluralize(width, 'column')}. Put quotes around any cell that contains the "
                "separator, and give every column a name."
            )
        elif width == 1 or not row.is_empty:  # A blank line is a row only in a one-column table.
            if 0 < len(row.cells) < width:
                short_lines.append(row.line)
            yield Row(row.line, (row.cells + [""] * width)[:width])
    if short_lines:
        notes.append(
            f"Found too few cells in {pluralize(len(short_lines), 'row')}, first in line "
            f"{short_lines[0]}. The last columns count as missing there."
        )


def _to_frame(rows: Iterator[Row], width: int, title: str) -> pd.DataFrame:
    """Build the frame in chunks, since text takes far less memory in pandas than in lists."""
    chunks, count = [], 0
    while chunk := list(islice(rows, CHUNK_CELLS // width)):
        check_table_size(count := count + len(chunk), width, title)
        lines, cells = zip(*chunk, strict=True)
        chunks.append(pd.DataFrame(list(cells), pd.Index(lines, name="line")))
    return pd.concat(chunks) if chunks else pd.DataFrame()


def _drop_totals(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the last row if it is labelled as a total and some column adds up to it."""
    label = next(filter(None, (str(cell).strip() for cell in frame.iloc[-1])), "")
    if len(frame) < 3 or not TOTAL.fullmatch(label):
        return frame
    line = frame.index[-1]
    for cells in (Cells(column) for _, column in frame.items()):
        values = cells.by_row(cells.numbers.values(cells.numbers.infer_decimal_mark()))
        if values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3):
            notes.append(f"Skipped the totals in line {line}.")
            return frame[:-1]
    notes.append(f"Kept line {line}, {quote_text(label)}, since no column adds up to it.")
    return frame
