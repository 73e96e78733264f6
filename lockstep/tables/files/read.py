"""Reading a user's file, of any kind."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lockstep.core.text import join_truncated
from lockstep.tables.columns.column import Notation
from lockstep.tables.columns.layout import CodePage
from lockstep.tables.files.body import RawTable, parse_rows, with_column_names
from lockstep.tables.files.content import read_content
from lockstep.tables.files.delimited import SEPARATORS, Delimited
from lockstep.tables.files.formats import format_of
from lockstep.tables.files.header import ExpectedColumns, Row
from lockstep.tables.files.json_lines import json_lines_body
from lockstep.tables.files.parquet import parquet_body
from lockstep.tables.files.text import DecodedText
from lockstep.tables.files.workbook import Workbook

MARKS = {"point": ".", "comma": ","}


class ReadOptions(NamedTuple):
    """What the user said of the file. None: find out."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    skip: Collection[int] = ()
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Collection[str] = ()


class TableFile(NamedTuple):
    frame: pd.DataFrame  # of cells: text, or the values of a format that has types
    sha256: str
    title: str  # its name, with its sheet's
    notation: Notation
    header: list[str] | None  # as it is written
    notes: list[str]
    other_sheets: str  # for a message about a column that it lacks
    code_page: CodePage | None  # of a text file that is neither ASCII nor Unicode


def read_file(
    path: Path, options: ReadOptions, expected: ExpectedColumns, option: str = "dataset.{}="
) -> TableFile:
    """The option says how this user gives one."""
    mark = options.decimal and MARKS[options.decimal]
    separator = options.separator and SEPARATORS[options.separator]
    notation = Notation(separator, tuple(options.missing), mark, options.dates, option)
    data, suffix, title, sha256 = read_content(path)
    notes, others, code_page = [], "", None

    def body_in(rows: Iterator[Row]) -> RawTable:
        kept = (row for row in rows if row.line not in options.skip)
        return parse_rows(kept, title, options.header, expected)

    file_format = format_of(data, suffix, title)
    if file_format == "parquet":
        body = parquet_body(data, title, expected.names)
    elif file_format == "workbook":
        book = Workbook(data, title, options.sheet, expected.names)
        title += f", sheet {book.sheet.name}"
        notation = notation._replace(date_system=book.date_system)
        body = body_in(book.rows())
        if book.names[1:]:
            others = (
                f" Its sheets: {join_truncated(book.names)} ({notation.to_give('sheet', 'NAME')})."
            )
    else:
        text = DecodedText(data, title, options.encoding, expected.code_page, notation)
        del data  # The text has a copy of its own, and a file may have a gigabyte.
        notes, code_page = text.notes, text.code_page
        if file_format == "json lines":
            body = json_lines_body(text.lines(), title, options.skip)
        else:
            delimited = Delimited(text, title, notation.separator)
            notation = notation._replace(separator=delimited.separator)
            body = body_in(delimited.rows())
    if body.header is None:
        give = notation.to_give("header", "true")
        notes.append(f"It has no header, so its columns go by number, from 0 ({give}).")
    frame = with_column_names(body, title)
    return TableFile(
        frame, sha256, title, notation, body.header, notes + body.notes, others, code_page
    )
