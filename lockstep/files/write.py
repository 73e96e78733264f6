"""A table as a file's content."""

import re
from typing import Any

import pandas as pd

from lockstep.columns.frames import plain_frame

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
HARMLESS = re.compile(r"[-+]|-\d[\d.,]*([eE][-+]?\d+)?")  # a sign alone, or a negative number
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel doesn't read UTF-8


def as_csv(frame: pd.DataFrame, separator: str = ",") -> str:
    """A user's text stays text when a spreadsheet opens it."""
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = pd.Series(map(_as_text, frame[name]), frame.index, dtype=object)
    text = safe.rename(columns=_as_text).to_csv(sep=separator, index=False)
    return text if text.isascii() else BYTE_ORDER_MARK + text


def as_parquet(frame: pd.DataFrame) -> bytes:
    return plain_frame(frame).to_parquet(index=False)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run what looks like a formula."""
    if isinstance(value, str) and FORMULA.match(value) and not HARMLESS.fullmatch(value):
        return f"'{value}"
    return value
