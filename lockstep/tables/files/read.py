"""Reading a user's file in any supported format."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lockstep.core.text import join_truncated
from lockstep.tables.columns.column import Notation
from lockstep.tables.columns.layout import CodePage
from lockstep.tables.files.body import parse_rows, with_column_names
from lockstep.tables.files.content import read_content
from lockstep.tables.files.delimited import SEPARATORS, DelimitedReader
from lockstep.tables.files.header import ExpectedColumns
from lockstep.tables.files.json_lines import read_json_lines
from lockstep.tables.files.options import ReadOptions
from lockstep.tables.files.parquet import read_parquet
from lockstep.tables.files.size_check import SizeCheck
from lockstep.tables.files.text import DecodedText
from lockstep.tables.files.workbook import Workbook

DECIMAL_MARKS = {"point": ".", "comma": ","}


class TableFile(NamedTuple):
    frame: pd.DataFrame  # the raw cells: text, or typed values if the format has types
    sha256: str
    title: str  # the file's name for messages, with the sheet's name
    notation: Notation
    header: list[str] | None  # as it is written
    notes: list[str]
    other_sheets: str  # lists a workbook's sheets, to end a message about a missing column
    code_page: CodePage | None


def read_file(
    path: Path, options: ReadOptions, expected: ExpectedColumns, option: str = "dataset.{}="
) -> TableFile:
    """Read the table in a file. `option` is the template for naming an option in a message."""
    mark = options.decimal and DECIMAL_MARKS[options.decimal]
    separator = options.separator and SEPARATORS[options.separator]
    notation = Notation(separator, tuple(options.missing), mark, options.dates, option)
    size_check = SizeCheck(options, expected, notation)
    data, file_format, title, sha256 = read_content(path, size_check.check_file)
    notes, sheets, code_page = [], "", None

    if file_format == "parquet":
        table = read_parquet(data, title, expected.names)
    elif file_format == "workbook":
        book = Workbook(data, title, options.sheet, expected.names)
        title += f", sheet {book.sheet.name}"
        notation = notation._replace(date_system=book.date_system)
        table = parse_rows(book.rows(), title, options.header, expected, options.skip, False)
        if len(book.sheet_names) > 1:
            names, hint = join_truncated(book.sheet_names), notation.format_option("sheet", "NAME")
            sheets = f" The workbook has the sheets {names}. To read another one, use {hint}."
    else:
        text = DecodedText(data, title, options.encoding, expected.code_page, notation)
        del data  # The text has its own copy, and a file may be as large as a gigabyte.
        notes, code_page = text.notes, text.code_page
        size_check.check_text(text, file_format, title)
        if file_format == "json lines":
            table = read_json_lines(text.lines(), title, options.skip)
        else:
            reader = DelimitedReader(text, title, notation.separator, expected.text)
            notation = notation._replace(separator=reader.separator)
            table = parse_rows(reader.rows(), title, options.header, expected, options.skip)
    if table.header is None:
        hint = f"If the first row is a header, use {notation.format_option('header', 'true')}."
        notes.append(f"The table has no header, so its columns are numbered from 0. {hint}")
    frame = with_column_names(table, title)
    notes += table.notes
    return TableFile(frame, sha256, title, notation, table.header, notes, sheets, code_page)
