"""Dates as people write them. Each is put in a form that leaves pandas nothing to guess."""

import re
import warnings
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from lockstep_spec import Array

DAY = r"0?[1-9]|[12]\d|3[01]"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
YEAR = r"\d{4}|\d\d"
WEEKDAY, ORDINAL = r"(?:[a-z]{3,9},? )?", r"(?:st|nd|rd|th)?"
# A zone that has only a name, such as EST, is passed over.
TIME = (
    r"(?:[T ,:]+(?P<time>\d\d?:\d\d[:.\d]*(?: ?[ap]m)?) ?(?:[a-z]{1,4} ?)?"
    r"(?P<offset>[-+]\d\d?(?::?\d\d)?)?)?"
)
UNMISTAKABLE = [
    re.compile(form + TIME, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<year>[12]\d{3})-(?P<month>[01]\d)(?P<day>)",
        rf"{WEEKDAY}(?P<day>{DAY}){ORDINAL}[- /]?(?P<month>{MONTH})[-.,/ ]*(?P<year>{YEAR})",
        rf"{WEEKDAY}(?P<month>{MONTH})\.? (?P<day>{DAY}){ORDINAL},? (?P<year>\d{{4}})",
        rf"(?P<month>{MONTH})[-. ]+(?P<year>\d{{4}})(?P<day>)",
    )
]
IN_ANY_ORDER = re.compile(rf"(?P<a>{DAY})([-/.])(?P<b>{DAY})\2(?P<c>{YEAR}){TIME}", re.IGNORECASE)
ORDERS = {"day_first": "cba", "month_first": "cab", "year_first": "abc"}  # year, month, day
FIRST_YEAR = 1940  # Short years stand for the hundred from this one, unless a column shows others.


def look_like_dates(text: list[str]) -> Array:
    return np.array([_parts(cell, None) is not None for cell in text], bool)


def orders_shown(text: list[str]) -> dict[str, str]:
    """An example of each order that some cell can only be in, and of one that could be "either"."""
    examples: dict[str, str] = {}
    for found in filter(None, map(IN_ANY_ORDER.fullmatch, text)):
        orders = _orders_of(found)
        if len(orders) == 1:
            examples.setdefault(orders[0], found[0])
        elif "year_first" in orders or (orders and int(found["a"]) != int(found["b"])):
            examples.setdefault("either", found[0])
    return examples


def order_shown(text: list[str]) -> str | None:
    orders = orders_shown(text).keys() - {"either"}
    return orders.pop() if len(orders) == 1 else None


def first_year_shown(text: list[str], order: str | None) -> int:
    """Return the first of the hundred years that keep this column's years together."""
    written = [parts[0] for cell in text if (parts := _parts(cell, order))]
    if all(len(year) == 4 for year in written):
        return FIRST_YEAR
    # Two digits go round like a clock. The hundred years begin in the middle of their widest gap,
    # but stay in the usual gap, between 39 and 40, if that has 20 years or half of the widest.
    years = np.array([_in_century(int(year), FIRST_YEAR) for year in written])
    distinct = np.unique(years)
    gaps = np.diff(distinct, prepend=distinct[-1] - 100)
    widest = 0 if gaps[0] >= 20 or 2 * gaps[0] > gaps.max() else gaps.argmax()
    first = int(distinct[widest] - (gaps[widest] - 1) // 2)
    # Whole years show which century it is. Without any, nine in ten dates come before 2040,
    # unless some would then come before 1900.
    if whole := [int(year) for year in written if len(year) == 4]:
        return _in_century(first, int(np.median(whole)) - 99)
    early, late = np.quantile([_in_century(year, first) for year in years], [0.05, 0.9])
    return first - 100 if late >= FIRST_YEAR + 100 and early >= 2000 else first


def whole_years(text: list[str], order: str | None) -> list[int]:
    """Return the years that are written with four digits."""
    written = {parts[0] for cell in text if (parts := _parts(cell, order))}
    return sorted(int(year) for year in written if len(year) == 4)


def short_years(text: list[str], order: str | None, first_year: int) -> list[int]:
    """Return the years that those with two digits are taken for."""
    written = {parts[0] for cell in text if (parts := _parts(cell, order))}
    return sorted(_in_century(int(year), first_year) for year in written if len(year) < 4)


def seconds(text: list[str], order: str | None, first_year: int = FIRST_YEAR) -> Array:
    """Since 1970, in UTC. NaN for what is no date."""
    cells = [_spelt_out(cell, order, first_year) for cell in text]
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(cells, errors="coerce", utc=True, format="mixed")
    return np.array((moments - pd.Timestamp(0, unit="s", tz="UTC")).total_seconds())


def seconds_of_serials(days: Array, date_system: int | None) -> Array:
    """A spreadsheet's date without its format is a count of days. NaN outside 1927 to 2064."""
    days = days + (1462 if date_system == 1904 else 0)
    is_likely = (days >= 10_000) & (days <= 60_000)
    return np.where(is_likely, np.round((days - 25_569) * 86_400), np.nan)


def hours_shown_as_dates(cells: list[Any], date_system: int) -> Array:
    """Return the hours of a workbook's durations that came as dates, and NaN for other cells.

    In the format h:mm, 30 hours come as a date in the first year of the workbook's calendar. If
    the column has any later date, they are all dates.
    """
    hours = np.full(len(cells), np.nan)
    days = {at: c for at, c in enumerate(cells) if isinstance(c, date) and c is not pd.NaT}
    if all(day.year == date_system for day in days.values()):
        for at, day in days.items():
            # In the 1900 system, 1 January is day 1, and there is a 29 February.
            extra = 0 if date_system == 1904 else 1 if day.month < 3 else 2
            elapsed = pd.Timestamp(day) - pd.Timestamp(date_system, 1, 1)
            hours[at] = 24 * extra + elapsed.total_seconds() / 3600
    return hours


def _orders_of(found: re.Match[str]) -> list[str]:
    """Nobody puts the month first with dots, or a short year first without dashes."""
    between, last = found[2], found["c"]
    possible = {
        "day_first": int(found["b"]) <= 12,
        "month_first": int(found["a"]) <= 12 and (between != "." or int(found["b"]) > 12),
        "year_first": int(found["b"]) <= 12 and between == "-" and re.fullmatch(DAY, last),
    }
    return [order for order in possible if possible[order]]


def _in_century(year: int, first_year: int) -> int:
    """Return the year with the same last two digits among the hundred from the first year."""
    return first_year + (year - first_year) % 100


def _parts(cell: str, order: str | None) -> tuple[str, str, str, str] | None:
    """Return a date's year, month, day and time as they are written."""
    if found := next(filter(None, (form.fullmatch(cell) for form in UNMISTAKABLE)), None):
        year, month, day = found.group("year", "month", "day")
    elif (found := IN_ANY_ORDER.fullmatch(cell)) and (orders := _orders_of(found)):
        year, month, day = found.group(*ORDERS[order if order in orders else orders[0]])
    else:
        return None
    if month.isdecimal() and not 1 <= int(month) <= 12:
        return None
    return year, month, day, f" {found['time']}{found['offset'] or ''}" if found["time"] else ""


def _spelt_out(cell: str, order: str | None, first_year: int) -> str | None:
    """With the whole year first."""
    if not (parts := _parts(cell, order)):
        return None
    year, month, day, time = parts
    if len(year) < 4:
        year = str(_in_century(int(year), first_year))
    return f"{year}-{month[:3]:0>2}-{day or 1:0>2}{time}"
