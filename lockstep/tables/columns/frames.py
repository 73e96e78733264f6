"""Converting DataFrames, images and texts to named columns of numbers, datetimes or text."""

import math
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from lockstep.errors import BadInput
from lockstep_spec import Array


def normalize_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Normalize every column and its name, and add the named levels of the index as columns."""
    names = pd.Index([flatten_name(name) for name in frame.columns.tolist()])
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        raise BadInput(f"The table has several columns named {name}. Rename all but one.")
    levels = {
        flatten_name(level): frame.index.get_level_values(level).to_series(frame.index)
        for level in frame.index.names
        if level is not None
    }
    # A wide table's columns are mostly normal already, and each one that is touched takes time.
    others = [i for i, dtype in enumerate(frame.dtypes.tolist()) if not _is_normal(dtype)]
    columns = {name: level for name, level in levels.items() if name not in names}
    columns |= {names[i]: frame.iloc[:, i] for i in others}
    frame = frame.set_axis(names, axis=1)
    if not (levels or others):
        return frame
    arrays = {name: normalize_column(column).array for name, column in columns.items()}
    kept = frame.drop(columns=names[others]).reset_index(drop=True)
    joined = pd.concat([kept, pd.DataFrame(arrays, kept.index)], axis=1)
    return joined[list(dict.fromkeys([*levels, *names]))].set_axis(frame.index)


def images_frame(images: Array) -> pd.DataFrame:
    """Return a row for each image, with a numbered column for each of its values."""
    if images.dtype.kind not in "biuf":
        raise BadInput(f"The images should hold numbers, but their dtype is {images.dtype}.")
    pixels = images.reshape(len(images), math.prod(images.shape[1:]))
    if pixels.dtype in (np.bool_, np.float16):  # These wouldn't be read as ordinary numbers.
        pixels = pixels.astype(np.float32)
    return pd.DataFrame(pixels, copy=False)


def texts_frame(texts: Any, name: str) -> pd.DataFrame:
    """Return a frame with one column, from a text or from a list, an array or a Series of them."""
    if isinstance(texts, pd.Series):
        return texts.to_frame(name)
    array = np.array(texts, object, ndmin=1)  # NumPy's own strings all take the longest's space.
    if array.shape[1:] not in ((), (1,)) or not all(map(pd.api.types.is_scalar, array.flat)):
        raise BadInput("The texts should be a DataFrame, or a list with one string for each row.")
    return pd.DataFrame({name: array.ravel()})


def _is_normal(dtype: Any) -> bool:
    is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biufmM"
    return is_plain or isinstance(dtype, pd.StringDtype)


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
