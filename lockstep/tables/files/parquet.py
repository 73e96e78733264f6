"""Reading a Parquet file."""

import ast
import re
from collections import deque
from collections.abc import Collection, Iterator

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from lockstep.core.limits import check_table_size
from lockstep.errors import BadInput
from lockstep.tables.columns.frames import flatten_name, from_arrow, normalize_column
from lockstep.tables.files.body import RawTable
from lockstep.tables.files.content import translate_parse_errors

UNNAMED_LEVEL = re.compile(r"__index_level_\d+__")
METADATA_CHUNKS = 64


def read_parquet(data: bytes, title: str, wanted: Collection[str]) -> RawTable:
    """Read the table. A file that pandas wrote gives the same columns as its DataFrame would."""
    with translate_parse_errors(title, "Parquet"):
        table = _open(data, title).read()
        if not table.num_rows:
            raise BadInput(f"{title} has columns, but no rows.")
        metadata = table.schema.pandas_metadata or {}
        is_multiindex = len(metadata.get("column_indexes", [])) > 1

        names, columns = [], []
        for stored, values in zip(table.column_names, table.columns, strict=True):
            # A column that the model knows by its stored name keeps that name.
            if stored in wanted or not UNNAMED_LEVEL.fullmatch(stored):
                is_tuple = is_multiindex and stored.startswith("(") and stored not in wanted
                names.append(_join_levels(stored) if is_tuple else stored)
                columns.append(normalize_column(from_arrow(values)))
        for level in metadata.get("index_columns", []):  # A RangeIndex is stored only as metadata.
            if isinstance(level, dict) and level["name"] not in (None, *names):
                numbers = range(level["start"], level["stop"], level["step"])
                if len(numbers) == table.num_rows:
                    names.append(str(level["name"]))
                    columns.append(pd.Series(numbers))
    frame = pd.DataFrame(dict(enumerate(columns)))
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    return RawTable(frame, names, [])


def check_parquet_size(chunks: Iterator[bytes], title: str) -> None:
    """Raise if the table is too large, as the metadata at the end of the file's chunks tells."""
    end = b"".join(deque(chunks, maxlen=METADATA_CHUNKS))
    with translate_parse_errors(title, "Parquet"):
        _open(end, title)


def _open(data: bytes, title: str) -> parquet.ParquetFile:
    file = parquet.ParquetFile(pa.BufferReader(data))
    check_table_size(file.metadata.num_rows, len(file.schema_arrow), title)
    return file


def _join_levels(stored: str) -> str:
    """Join the levels of a name that pandas stored as "('Maths', 'total')"."""
    try:
        return flatten_name(ast.literal_eval(stored))
    except (SyntaxError, ValueError):
        return stored
