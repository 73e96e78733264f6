"""Reading a user's file, of any kind."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError

from lockstep.columns.column import Notation
from lockstep.columns.frames import plain_column
from lockstep.errors import BadInput, first_cause, some_of
from lockstep.files.body import Body, body_of, named
from lockstep.files.delimited import SEPARATORS, Delimited
from lockstep.files.header import Expected, Row
from lockstep.files.workbook import Workbook
from lockstep.limits import MOST_BYTES, require_a_table_of, require_at_most

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
PACKED = (".gz", ".zip", ".bz2", ".xz", ".zst", ".7z")
MARKS = {"point": ".", "comma": ","}


class Options(NamedTuple):
    """What the user said of the file. None: find out."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    skip: Collection[int] = ()
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Collection[str] = ()


class File(NamedTuple):
    frame: pd.DataFrame  # of cells: text, or a workbook's or Parquet's own values
    sha256: str
    title: str  # its name, with its sheet's
    notation: Notation
    header: list[str] | None  # as it is written
    notes: list[str]
    other_sheets: str  # for a message about a column that it lacks


def read_file(
    path: Path, options: Options, expected: Expected, option: str = "dataset.{}="
) -> File:
    """The option says how this user gives one."""
    mark = options.decimal and MARKS[options.decimal]
    separator = options.separator and SEPARATORS[options.separator]
    notation = Notation(separator, tuple(options.missing), mark, options.dates, option)
    title, notes, others, suffix = path.name, [], "", path.suffix.lower()

    def body_in(rows: Iterator[Row]) -> Body:
        kept = (row for row in rows if row.line not in options.skip)
        return body_of(kept, title, options.header, expected)

    try:
        sha256 = _checked_sha256(path)
        if suffix in PARQUET:
            body = _parquet(path)
        elif suffix in WORKBOOKS:
            book = Workbook(path, options.sheet, expected.names)
            title += f", sheet {book.sheet.name}"
            body = body_in(book.rows())
            if book.names[1:]:
                others = (
                    f" Its sheets: {some_of(book.names)} ({notation.to_give('sheet', 'NAME')})."
                )
        else:
            text = Delimited(path.read_bytes(), title, options.encoding, notation)
            notation, notes = notation._replace(separator=text.separator), text.notes
            body = body_in(text.rows())
    except (OSError, BadZipFile, CalamineError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or first_cause(error)
        raise BadInput(f"Can't read {path}: {cause}.") from None
    if body.header is None:
        give = notation.to_give("header", "true")
        notes.append(f"It has no header, so its columns go by number, from 0 ({give}).")
    return File(
        named(body, title), sha256, title, notation, body.header, notes + body.notes, others
    )


def _checked_sha256(path: Path) -> str:
    size = path.stat().st_size
    if not path.is_file():
        raise BadInput(f"{path} is {'a folder' if path.is_dir() else 'not a file'}. Name a table.")
    if not size:
        raise BadInput(f"{path.name} is empty.")
    if path.suffix.lower() in PACKED:
        raise BadInput(f"{path.name} is packed. Unpack it, and name the table.")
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
    columns = (table.column(at).to_pandas(integer_object_nulls=True) for at in kept)
    frame = pd.DataFrame(dict(enumerate(map(plain_column, columns))))
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    return Body(frame, [table.column_names[at] for at in kept], [])
