"""Writing a table as CSV or Parquet."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lockstep.tables.columns import strings
from lockstep.tables.columns.frames import is_number, normalize_frame, text_column
from lockstep_spec import Array

CHUNK_ROWS = 2**14
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
HARMLESS = re.compile(r"[-+]|-\d[\d.,]*([eE][-+]?\d+)?")  # a sign alone, or a negative number
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel doesn't read UTF-8


def to_csv_text(frame: pd.DataFrame, separator: str = ",") -> str:
    """Return the frame as CSV, escaping text that a spreadsheet would run as a formula."""
    names = (_quote(str(_escape_formula(name)), separator) for name in frame)
    parts = [separator.join(names) + os.linesep]
    between, end, nothing = strings.to_arrow([separator, os.linesep, ""])
    for start in range(0, len(frame), CHUNK_ROWS):
        chunk = frame.iloc[start : start + CHUNK_ROWS]
        columns = [_to_fields(column, separator) for _, column in chunk.items()]
        lines = pc.binary_join_element_wise(*columns, between)
        if len(columns) == 1:  # A blank line would not be read as a row.
            lines = pc.replace_substring_regex(lines, "^$", '""')
        parts.append(strings.concatenate(pc.binary_join_element_wise(lines, nothing, end)).decode())
    text = "".join(parts)
    return text if text.isascii() else BYTE_ORDER_MARK + text


def to_parquet_bytes(frame: pd.DataFrame) -> bytes:
    table = normalize_frame(frame)
    for name in [name for name, column in table.items() if column.dtype == object]:
        table[name] = _to_single_type(table[name]).array
    return table.to_parquet(index=False)


def _to_fields(column: pd.Series, separator: str) -> pa.Array:
    """Return the cells as pandas writes them to a CSV file, but with formulas escaped."""
    if column.dtype == np.float64:
        return _format_floats(column.to_numpy())
    if column.dtype.kind in "biufm":
        text = strings.to_arrow(text_column(column))
    elif pd.api.types.infer_dtype(column) == "string":
        text = _escape_formulas(strings.to_arrow(column))
    else:
        cells = zip(column, column.isna(), strict=True)
        text = strings.to_arrow(["" if na else str(_escape_formula(cell)) for cell, na in cells])
    if not _has_any(text, f'{separator}"\r\n'):
        return text
    needs_quotes = ~strings.fullmatch(text, f'[^{separator}"\r\n]*')
    return strings.map_where(text, needs_quotes, lambda cell: _quote(cell, separator))


def _format_floats(values: Array) -> pa.Array:
    """Return the numbers as `repr` writes them. Arrow differs only for whole or extreme ones."""
    text = pa.array(values, from_pandas=True).cast(strings.TEXT).fill_null("")
    differs = (np.abs(values) < 1e-4) | (np.abs(values) > 1e9) | (values == np.floor(values))
    return strings.map_where(text, differs, lambda number: repr(float(number)))


def _escape_formulas(text: pa.Array) -> pa.Array:
    """Escape the formulas, after ruling out all at once the cells that are words or numbers."""
    if not _has_any(text, "=+-@\t\r"):
        return text
    is_safe = strings.fullmatch(text, rf"(?s:[0-9A-Za-z].*)?|{HARMLESS.pattern}")
    return strings.map_where(text, ~is_safe, _escape_formula)


def _has_any(text: pa.Array, characters: str) -> bool:
    joined = strings.concatenate(text)
    return any(character in joined for character in characters.encode())


def _quote(cell: str, separator: str) -> str:
    needs_quotes = separator in cell or '"' in cell or "\n" in cell or "\r" in cell
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell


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
