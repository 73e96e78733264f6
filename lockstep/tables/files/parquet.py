"""The table in a Parquet file."""

import ast
import re
from collections.abc import Collection

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from lockstep.core.limits import check_table_size
from lockstep.errors import BadInput
from lockstep.tables.columns.frames import flatten_name, from_arrow, normalize_column
from lockstep.tables.files.body import RawTable
from lockstep.tables.files.content import refusing_damage

UNNAMED_LEVEL = re.compile(r"__index_level_\d+__")


def parquet_body(data: bytes, name: str, wanted: Collection[str]) -> RawTable:
    """Give the columns that the DataFrame would have given, if pandas wrote the file.

    A column that is wanted under the name it is stored with keeps that name.
    """
    with refusing_damage(name, "Parquet"):
        file = parquet.ParquetFile(pa.BufferReader(data))
        check_table_size(file.metadata.num_rows, len(file.schema_arrow), name)
        table = file.read()
        if not table.num_rows:
            raise BadInput(f"{name} has columns, but no rows.")
        written = table.schema.pandas_metadata or {}
        index = written.get("index_columns", [])
        has_levels = len(written.get("column_indexes", [])) > 1

        names, columns = [], []
        for stored, values in zip(table.column_names, table.columns, strict=True):
            if stored in wanted or not UNNAMED_LEVEL.fullmatch(stored):
                is_a_tuple = has_levels and stored.startswith("(") and stored not in wanted
                names.append(_joined(stored) if is_a_tuple else stored)
                columns.append(normalize_column(from_arrow(values)))
        for level in index:  # An index of evenly spaced numbers is stored as its range alone.
            if isinstance(level, dict) and level["name"] not in (None, *names):
                numbers = range(level["start"], level["stop"], level["step"])
                if len(numbers) == table.num_rows:
                    names.append(str(level["name"]))
                    columns.append(pd.Series(numbers))
    frame = pd.DataFrame(dict(enumerate(columns)))
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    return RawTable(frame, names, [])


def _joined(stored: str) -> str:
    """Join the levels of a name that pandas stored as "('Maths', 'total')"."""
    try:
        return flatten_name(ast.literal_eval(stored))
    except (SyntaxError, ValueError):
        return stored
