"""Converting any DataFrame to columns of numbers, datetimes or text, with string names."""

from numbers import Number
from typing import Any

import pandas as pd

from lockstep.errors import BadInput


def normalize_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Normalize every column and its name, and add the named levels of the index as columns."""
    if not isinstance(frame, pd.DataFrame):
        raise BadInput(f"The table should be a DataFrame, not a {type(frame).__name__}.")
    names = pd.Index([flatten_name(name) for name in frame])
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        raise BadInput(f"The table has several columns named {name}. Rename all but one.")
    columns = {
        flatten_name(level): frame.index.get_level_values(level).to_series(frame.index)
        for level in frame.index.names
        if level is not None
    }
    columns |= {name: frame.iloc[:, i] for i, name in enumerate(names)}
    arrays = {name: normalize_column(column).array for name, column in columns.items()}
    return pd.DataFrame(arrays, frame.index)


def flatten_name(name: Any) -> str:
    """Join the levels of a name from a MultiIndex with spaces."""
    return " ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def normalize_column(column: pd.Series) -> pd.Series:
    """Keep numbers, booleans, datetimes and durations as they are, and convert the rest to text.

    A number stays a number even among text, since as text 7.407 could be read as thousands.
    """
    if isinstance(column.dtype, pd.ArrowDtype):
        column = from_arrow(column.array.__arrow_array__()).set_axis(column.index)
    if isinstance(column.dtype, pd.SparseDtype | pd.CategoricalDtype):
        column = column.astype(object)
    if isinstance(column.dtype, pd.StringDtype):
        return column
    if column.dtype == object:
        if pd.api.types.infer_dtype(cells := column.dropna()) == "integer":
            # With a missing value they would become floats, which would round a long identifier.
            return column.astype("Int64") if max(map(abs, cells)) < 2**63 else column
        column = column.infer_objects()
    if column.dtype.kind in "biufmM" or pd.api.types.infer_dtype(column) == "boolean":
        return column
    cells = column.astype(object).map(_number_or_text, na_action="ignore")
    return cells if any(map(is_number, cells.dropna())) else text_column(cells)


def text_column(column: pd.Series) -> pd.Series:
    """Return the cells as text. A missing one stays missing, where pandas 2 would write "nan"."""
    return column.astype("str").where(column.notna())


def from_arrow(array: Any) -> pd.Series:
    """Convert an Arrow array to a Series, cutting times of day to Python's microseconds."""
    if str(array.type) == "time64[ns]":
        array = array.cast("time64[us]", safe=False)
    return array.to_pandas(integer_object_nulls=True)


def is_number(cell: Any) -> bool:
    return isinstance(cell, Number) and not isinstance(cell, bool | complex)


def _number_or_text(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return cell if is_number(cell) else str(cell)
