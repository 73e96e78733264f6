"""Any DataFrame, as columns of numbers, moments or text under plain names."""

from numbers import Number
from typing import Any

import pandas as pd

from lockstep.errors import BadInput


def plain_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A level of the index that has a name becomes a column."""
    if not isinstance(frame, pd.DataFrame):
        raise BadInput(f"The table should be a DataFrame, not a {type(frame).__name__}.")
    names = pd.Index([" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame])
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        raise BadInput(f"The table has duplicate headers: several columns are called {name}.")
    columns = {
        str(level): frame.index.get_level_values(level).to_series(frame.index)
        for level in frame.index.names
        if level is not None
    }
    columns |= {name: frame.iloc[:, at] for at, name in enumerate(names)}
    plain = {name: plain_column(column).array for name, column in columns.items()}
    return pd.DataFrame(plain, frame.index)


def plain_column(column: pd.Series) -> pd.Series:
    """Whatever is neither numbers, booleans nor moments alone becomes text."""
    if isinstance(column.dtype, pd.SparseDtype | pd.CategoricalDtype):
        column = column.astype(object)
    if isinstance(column.dtype, pd.StringDtype):
        return column
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind in "biufmM" or pd.api.types.infer_dtype(column) == "boolean":
        return column
    return column.astype(object).map(_text, na_action="ignore").astype("str")


def is_number(cell: Any) -> bool:
    return isinstance(cell, Number) and not isinstance(cell, bool | complex)


def _text(cell: Any) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
