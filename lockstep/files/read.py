"""Reading a user's file, of any kind."""

import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError

from lockstep.columns.column import Notation
from lockstep.errors import BadInput, first_cause, some_of
from lockstep.files.body import Body, body_of, named
from lockstep.files.delimited import Delimited
from lockstep.files.workbook import Workbook
from lockstep.limits import MOST_BYTES, require_a_table_of, require_at_most

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
MARKS = {"point": ".", "comma": ","}


class Options(NamedTuple):
    """What the user said of the file. None: find out."""

    sheet: str | None = None
    encoding: str | None = None
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Collection[str] = ()


class File(NamedTuple):
    frame: pd.DataFrame  # of cells: text, or a workbook's or Parquet's own values
    sha256: str
    title: str  # its name, with its sheet's
    notation: Notation
    has_header: bool
    notes: list[str]
    other_sheets: str = ""  # for a message about a column that it lacks


def read_file(
    path: Path, options: Options, wanted: Collection[str], option: str = "dataset.{}="
) -> File:
    """The columns that are wanted help to find the sheet and the header."""
    mark = options.decimal and MARKS[options.decimal]
    notation = Notation(None, tuple(options.missing), mark, options.dates, option)
    title, notes, others, suffix = path.name, [], "", path.suffix.lower()
    try:
        sha256 = _checked_sha256(path)
        if suffix in PARQUET:
            body = _parquet(path)
        elif suffix in WORKBOOKS:
            book = Workbook(path, options.sheet, wanted)
            title += f", sheet {book.sheet.name}"
            body = body_of(book.rows(), title, options.header, wanted)
            if len(book.names) > 1:
                others = (
                    f" Its sheets: {some_of(book.names)} ({notation.to_give('sheet', 'NAME')})."
                )
        else:
            text = Delimited(path.read_bytes(), title, options.encoding, notation)
            notation, notes = notation._replace(separator=text.separator), text.notes
            body = body_of(text.rows(), title, options.header, wanted)
    except (OSError, BadZipFile, CalamineError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or first_cause(error)
        raise BadInput(f"Can't read {path}: {cause}.") from None
    if not body.has_header:
        give = notation.to_give("header", "true")
        notes.append(f"It has no header, so its columns go by number, from 0 ({give}).")
    return File(body.frame, sha256, title, notation, body.has_header, notes + body.notes, others)


def _checked_sha256(path: Path) -> str:
    size = path.stat().st_size
    if not path.is_file():
        raise BadInput(f"{path} is {'a folder' if path.is_dir() else 'not a file'}. Name a table.")
    if not size:
        raise BadInput(f"{path.name} is empty.")
    require_at_most(MOST_BYTES, size, path.name, "bytes")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _parquet(path: Path) -> Body:
    with path.open("rb") as opened:
        file = parquet.ParquetFile(opened)
        require_a_table_of(file.metadata.num_rows, len(file.schema_arrow), path.name)
        table = file.read()
    if not table.num_rows:
        raise BadInput(f"{path.name} has columns, but no rows.")
    kept = [at for at, name in enumerate(table.column_names) if name != "__index_level_0__"]
    frame = pd.DataFrame({at: _cells(table.column(at)) for at in kept})
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    return Body(named(frame, [table.column_names[at] for at in kept], path.name), True, [])


def _cells(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        return pd.Series(column.to_pylist(), dtype=object).map(str, na_action="ignore")
    return column.to_pandas(integer_object_nulls=True)
