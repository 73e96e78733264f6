"""A table as a file's content."""

import re
from typing import Any

import pandas as pd

from lockstep.tables.columns.frames import is_number, normalize_frame

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
HARMLESS = re.compile(r"[-+]|-\d[\d.,]*([eE][-+]?\d+)?")  # a sign alone, or a negative number
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel doesn't read UTF-8


def to_csv_text(frame: pd.DataFrame, separator: str = ",") -> str:
    """A user's text stays text when a spreadsheet opens it."""
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = pd.Series(map(_as_text, frame[name]), frame.index, dtype=object)
    text = safe.rename(columns=_as_text).to_csv(sep=separator, index=False)
    return text if text.isascii() else BYTE_ORDER_MARK + text


def to_parquet_bytes(frame: pd.DataFrame) -> bytes:
    plain = normalize_frame(frame)
    for name in [name for name, column in plain.items() if column.dtype == object]:
        plain[name] = _of_one_type(plain[name]).array
    return plain.to_parquet(index=False)


def _of_one_type(column: pd.Series) -> pd.Series:
    """Give a column of Python objects a type that Parquet has, and keep its numbers' values."""
    cells = column.dropna()
    kind, numbers = pd.api.types.infer_dtype(cells), sum(map(is_number, cells))
    if kind == "decimal":
        exponents = {cell.as_tuple().exponent for cell in cells}
        if len(exponents) == 1 and all(cell.is_finite() for cell in cells):
            return column
    if not numbers:
        return column
    if numbers == len(cells) and kind != "integer":
        return column.map(float, na_action="ignore").astype(float)
    as_text = _unmistakable if 2 * numbers > len(cells) else str
    return column.map(as_text, na_action="ignore").astype("str")


def _unmistakable(cell: Any) -> str:
    """Write the number 7.407 as 7.4070, which can't be read as thousands."""
    text = str(cell)
    return text + "0" if is_number(cell) and re.fullmatch(r"-?\d+\.\d{3}", text) else text


def _as_text(value: Any) -> Any:
    """A spreadsheet would run what looks like a formula."""
    if isinstance(value, str) and FORMULA.match(value) and not HARMLESS.fullmatch(value):
        return f"'{value}"
    return value
