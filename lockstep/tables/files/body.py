"""Building a table from a file's rows, without the title, units, footnotes and totals."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lockstep.core.limits import check_table_size
from lockstep.core.text import join_truncated, pluralize, quote_text
from lockstep.errors import BadInput
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.frames import text_column
from lockstep.tables.columns.labels import clean_name
from lockstep.tables.columns.strings import TEXT
from lockstep.tables.files.header import (
    SAMPLE_ROWS,
    ExpectedColumns,
    HeaderDetector,
    HeaderPosition,
)
from lockstep.tables.files.rows import Block, Row, Rows, split_blocks

CHUNK_CELLS = 2**20
MAX_FOOTNOTES = 20
TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)
SENTENCE = re.compile(r".*: .*|(\S+ ){4}.*", re.DOTALL)

Chunk = Block | list[Row]


class RawTable(NamedTuple):
    frame: pd.DataFrame  # its columns are numbered, and its index is each row's line in the file
    header: list[str] | None  # as it is written
    notes: list[str]


def parse_rows(
    rows: Rows,
    title: str,
    has_header: bool | None,
    expected: ExpectedColumns,
    skip: Collection[int] = (),
    is_text: bool = True,
) -> RawTable:
    """Return the table in these rows. If `has_header` is given, it begins with the first row."""
    rows = split_blocks(rows, lambda block: any(line in block.lines for line in skip))
    rows = (row for row in rows if isinstance(row, Block) or row.line not in skip)
    head: list[Row] = []
    while row := next(rows, None):
        if isinstance(row, Block):
            rows = chain(row.rows(), rows)
            continue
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
    body = _drop_footer(chain((row for row in head if row.line >= first_line), rows), width, notes)
    if header.has_numbers:
        header_rows = sample[header.start : header.start + header.header_rows]
        body = _drop_repeated_header(body, header_rows, notes)
    chunks = _to_chunks(_pad_rows(body, width, title, notes), width, title)
    frame = _text_frame(chunks) if is_text else _typed_frame(chunks)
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
    if len(positions) < frame.shape[1]:
        frame = frame[list(positions.values())]
    return frame.set_axis(list(positions), axis=1)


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


def _drop_footer(rows: Rows, width: int, notes: list[str]) -> Rows:
    """Yield the rows, except for the footnotes and any number of empty rows at the end."""
    tail: list[Row] = []  # held back until more rows show that these aren't the end
    for row in split_blocks(rows, lambda block: len(block.lines) <= 2 * MAX_FOOTNOTES):
        if isinstance(row, Block):  # Hold back as many of its rows as would be held one by one.
            count = min(len(tail), 2 * MAX_FOOTNOTES) + len(row.lines)
            held = MAX_FOOTNOTES + (count - MAX_FOOTNOTES) % (MAX_FOOTNOTES + 1)
            yield from tail
            yield row.slice(0, len(row.lines) - held)
            tail = list(row.slice(len(row.lines) - held, len(row.lines)).rows())
            continue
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


def _drop_repeated_header(rows: Rows, header: list[Row], notes: list[str]) -> Rows:
    """Yield the rows, except for the copies of the header that concatenated files have."""
    lines, header_cells = [], [row.cells for row in header]
    for row in split_blocks(rows, lambda block: any(map(block.has_row, header_cells))):
        if isinstance(row, Row) and row.cells in header_cells:
            lines.append(row.line)
        else:
            yield row
    if lines:
        notes.append(f"Skipped the header where it is repeated, first in line {lines[0]}.")


def _pad_rows(rows: Rows, width: int, title: str, notes: list[str]) -> Rows:
    """Yield each row with exactly `width` cells. Raise if a row has more filled cells."""
    short_lines = []
    for row in split_blocks(rows, lambda block: block.table.num_columns != width):
        if isinstance(row, Block) or len(row.cells) == width:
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


def _to_chunks(rows: Rows, width: int, title: str) -> Iterator[Chunk]:
    """Yield the blocks, and the other rows in lists, since a whole table of lists is too large."""
    count, chunk = 0, list[Row]()
    for row in rows:
        count += len(row.lines) if isinstance(row, Block) else 1
        if isinstance(row, Row):
            chunk.append(row)
        if isinstance(row, Block) or len(chunk) == CHUNK_CELLS // width:
            check_table_size(count, width, title)
            if chunk:
                yield chunk
            if isinstance(row, Block):
                yield row
            chunk = []
    if chunk:
        check_table_size(count, width, title)
        yield chunk


def _text_frame(chunks: Iterable[Chunk]) -> pd.DataFrame:
    """Return a frame of rows whose cells are all text."""
    lines, tables = [], []
    for chunk in chunks:
        if isinstance(chunk, Block):
            lines.append(np.arange(chunk.lines.start, chunk.lines.stop))
            tables.append(chunk.table)
        else:
            lines.append(np.array([row.line for row in chunk]))
            columns = zip(*(row.cells for row in chunk), strict=True)
            tables.append(pa.table({str(i): pa.array(c, TEXT) for i, c in enumerate(columns)}))
    if not tables:
        return pd.DataFrame()
    frame = pa.concat_tables(tables).to_pandas(use_threads=False)
    frame.index = pd.Index(np.concatenate(lines), name="line")
    frame.columns = pd.RangeIndex(frame.shape[1])
    return frame


def _typed_frame(chunks: Iterable[Chunk]) -> pd.DataFrame:
    """Return a frame of a workbook's rows, with the types that pandas infers from their cells."""
    frames = []
    for chunk in chunks:
        lines, cells = zip(*chunk, strict=True)
        frames.append(pd.DataFrame(list(cells), pd.Index(lines, name="line")))
    return pd.concat(frames) if frames else pd.DataFrame()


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
