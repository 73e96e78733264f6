"""A table as a file's content."""

import re
from typing import Any

import pandas as pd

from lockstep.errors import BadInput

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NEGATIVE_NUMBER = re.compile(r"-\d[\d.,]*([eE][-+]?\d+)?")
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel doesn't read UTF-8


def as_csv(frame: pd.DataFrame, separator: str = ",") -> str:
    """A user's text stays text when a spreadsheet opens it."""
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = pd.Series(map(_as_text, frame[name]), frame.index, dtype=object)
    text = safe.rename(columns=_as_text).to_csv(sep=separator, index=False)
    return text if text.isascii() else BYTE_ORDER_MARK + text


def as_parquet(frame: pd.DataFrame) -> bytes:
    """Without the index. A column has a single type there, so one of mixed objects becomes text."""
    if frame.columns.astype("str").has_duplicates:
        name = frame.columns[frame.columns.astype("str").duplicated()][0]
        raise BadInput(f"The table has duplicate headers: two columns are called {name}.")
    frame = frame.rename(columns=str).infer_objects()
    mixed = [
        name
        for name, column in frame.items()
        if column.dtype == object and pd.api.types.infer_dtype(column) != "boolean"
    ]
    return frame.astype(dict.fromkeys(mixed, "str")).to_parquet(index=False)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run what looks like a formula."""
    if isinstance(value, str) and FORMULA.match(value) and not NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return value
