"""Dates as people write them. pandas reads them, once the order of day and month is settled."""

import re
import warnings

import numpy as np
import pandas as pd

from lockstep_spec import Array

DAY = r"(0?[1-9]|[12]\d|3[01])"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR = r"(?:\d{4}|\d\d)"
TIME = r"(?:[T ,]+\d\d?:\d\d.{0,22})?"
WEEKDAY = r"(?:[a-z]{3,9},? )?"
YEAR_LAST = re.compile(rf"{DAY}([-/.]){DAY}\2{YEAR}{TIME}")
UNMISTAKABLE = re.compile(
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{TIME}|[12]\d{{3}}-[01]\d"
    rf"|{WEEKDAY}{DAY}(?:st|nd|rd|th)?[- /]{MONTH},?[- /]{YEAR}{TIME}"
    rf"|{WEEKDAY}{MONTH} {DAY}(?:st|nd|rd|th)?,? \d{{4}}{TIME}|{MONTH}[- ]\d{{4}}",
    re.IGNORECASE,
)


def look_like_dates(text: list[str]) -> Array:
    return np.array([bool(UNMISTAKABLE.fullmatch(t) or YEAR_LAST.fullmatch(t)) for t in text], bool)


def orders_shown(text: list[str]) -> dict[str, str]:
    """An example of day_first, of month_first, and of "either", if the cells have one. Nobody
    puts the month first with dots."""
    examples: dict[str, str] = {}
    for found in filter(None, map(YEAR_LAST.fullmatch, text)):
        first, between, second = int(found[1]), found[2], int(found[3])
        if second > 12:
            examples.setdefault("month_first", found[0])
        elif first > 12 or between == ".":
            examples.setdefault("day_first", found[0])
        elif first != second:
            examples.setdefault("either", found[0])
    return examples


def order_shown(text: list[str]) -> str | None:
    orders = orders_shown(text).keys() - {"either"}
    return orders.pop() if len(orders) == 1 else None


def seconds_of_serials(days: Array) -> Array:
    """A spreadsheet's date without its format is a count of days. NaN outside 1927 to 2064."""
    is_likely = (days >= 10_000) & (days <= 60_000)
    return np.where(is_likely, np.round((days - 25_569) * 86_400), np.nan)


def seconds(text: list[str], order: str | None) -> Array:
    """Since 1970, in UTC. NaN for what is no date."""
    cells, found = np.array(text, object), np.full(len(text), np.nan)
    # pandas would take the day first even in 2024-01-02, so those are read apart.
    for form, day_first in ((UNMISTAKABLE, False), (YEAR_LAST, order == "day_first")):
        fits = np.array([bool(form.fullmatch(cell)) for cell in text], bool)
        with warnings.catch_warnings(action="ignore"):
            moments = pd.to_datetime(
                cells[fits], errors="coerce", dayfirst=day_first, utc=True, format="mixed"
            )
        found[fits] = (moments - pd.Timestamp(0, unit="s", tz="UTC")).total_seconds()
    return found
