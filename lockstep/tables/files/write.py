"""Writing a table as CSV or Parquet."""

import re
from typing import Any

import pandas as pd

from lockstep.tables.columns.frames import is_number, normalize_frame, text_column

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
HARMLESS = re.compile(r"[-+]|-\d[\d.,]*([eE][-+]?\d+)?")  # a sign alone, or a negative number
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel doesn't read UTF-8


def to_csv_text(frame: pd.DataFrame, separator: str = ",") -> str:
    """Return the frame as CSV, escaping text that a spreadsheet would run as a formula."""
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = pd.Series(map(_escape_formula, frame[name]), frame.index, dtype=object)
    text = safe.rename(columns=_escape_formula).to_csv(sep=separator, index=False)
    return text if text.isascii() else BYTE_ORDER_MARK + text


def to_parquet_bytes(frame: pd.DataFrame) -> bytes:
    table = normalize_frame(frame)
    for name in [name for name, column in table.items() if column.dtype == object]:
        table[name] = _to_single_type(table[name]).array
    return table.to_parquet(index=False)


def _to_single_type(column: pd.Series) -> pd.Series:
    """Convert a column of Python objects to a Parquet type, without changing its numbers."""
    cells = column.dropna()
    kind, number_count = pd.api.types.infer_dtype(cells), sum(map(is_number, cells))
    if kind == "decimal":
        exponents = {cell.as_tuple().exponent for cell in cells}
        if len(exponents) == 1 and all(cell.is_finite() for cell in cells):
            return column
    if not number_count:
        return column
    if number_count == len(cells) and kind != "integer":
        return column.map(float, na_action="ignore").astype(float)
    as_text = _unambiguous_text if 2 * number_count > len(cells) else str
    return text_column(column.map(as_text, na_action="ignore"))


def _unambiguous_text(cell: Any) -> str:
    """Return the cell as text. The number 7.407 becomes 7.4070, so it isn't read as thousands."""
    text = str(cell)
    return text + "0" if is_number(cell) and re.fullmatch(r"-?\d+\.\d{3}", text) else text


def _escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that looks like a formula."""
    if isinstance(value, str) and FORMULA.match(value) and not HARMLESS.fullmatch(value):
        return f"'{value}"
    return value
