"""Parsing dates in their common written forms, without leaving pandas to guess the order."""

import re
import warnings
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lockstep_spec import Array

DAY = r"0?[1-9]|[12]\d|3[01]"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
YEAR = r"\d{4}|\d\d"
WEEKDAY, ORDINAL = r"(?:[a-z]{3,9},? )?", r"(?:st|nd|rd|th)?"
# A time zone that has only a name, such as EST, is ignored.
TIME = (
    r"(?:[T ,:]+(?P<time>\d\d?:\d\d[:.\d]*(?: ?[ap]m)?) ?(?:[a-z]{1,4} ?)?"
    r"(?P<offset>[-+]\d\d?(?::?\d\d)?)?)?"
)
FIXED_ORDER = [
    re.compile(form + TIME, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<year>[12]\d{3})-(?P<month>[01]\d)(?P<day>)",
        rf"{WEEKDAY}(?P<day>{DAY}){ORDINAL}[- /]?(?P<month>{MONTH})[-.,/ ]*(?P<year>{YEAR})",
        rf"{WEEKDAY}(?P<month>{MONTH})\.? (?P<day>{DAY}){ORDINAL},? (?P<year>\d{{4}})",
        rf"(?P<month>{MONTH})[-. ]+(?P<year>\d{{4}})(?P<day>)",
    )
]
ANY_ORDER = re.compile(rf"(?P<a>{DAY})([-/.])(?P<b>{DAY})\2(?P<c>{YEAR}){TIME}", re.IGNORECASE)
ORDERS = {"day_first": "cba", "month_first": "cab", "year_first": "abc"}  # year, month, day
FIRST_YEAR = 1940  # By default, two-digit years stand for the 100 years from this one.
SECONDS_IN_400_YEARS = 146_097 * 86_400.0


class DateParts(NamedTuple):
    year: str
    month: str
    day: str
    time: str


def split_dates(text: list[str], order: str | None = None) -> list[DateParts | None]:
    """Return the parts of each date as they are written, and None for any other cell."""
    return [_split_date(cell, order) for cell in text]


def date_mask(text: list[str]) -> Array:
    """Return a mask of the cells that have the form of a date."""
    return np.array([_split_date(cell, None) is not None for cell in text], bool)


def examples_by_order(text: list[str]) -> dict[str, str]:
    """Return for each order a date that fits no other, and under "ambiguous" one that does."""
    examples: dict[str, str] = {}
    for match in filter(None, map(ANY_ORDER.fullmatch, text)):
        orders = _possible_orders(match)
        if len(orders) == 1:
            examples.setdefault(orders[0], match[0])
        elif "year_first" in orders or (orders and int(match["a"]) != int(match["b"])):
            examples.setdefault("ambiguous", match[0])
    return examples


def infer_order(text: list[str]) -> str | None:
    """Return the order of day, month and year, if the dates show exactly one."""
    orders = examples_by_order(text).keys() - {"ambiguous"}
    return orders.pop() if len(orders) == 1 else None


def infer_first_year(written_years: list[str]) -> int:
    """Return the start of the 100-year window that keeps a column's two-digit years together."""
    if all(len(year) == 4 for year in written_years):
        return FIRST_YEAR
    # Two-digit years wrap around. The window starts in the middle of their widest gap, but the
    # default gap, between 39 and 40, is preferred if it spans 20 years or half of the widest.
    years = np.array([in_century(int(year), FIRST_YEAR) for year in written_years])
    distinct = np.unique(years)
    gaps = np.diff(distinct, prepend=distinct[-1] - 100)
    widest = 0 if gaps[0] >= 20 or 2 * gaps[0] > gaps.max() else gaps.argmax()
    first = int(distinct[widest] - (gaps[widest] - 1) // 2)
    # Four-digit years show the century. Without any, assume that nine in ten dates come before
    # 2040, unless some would then come before 1900.
    if full_years := [int(year) for year in written_years if len(year) == 4]:
        return in_century(first, int(np.median(full_years)) - 99)
    early, late = np.quantile([in_century(year, first) for year in years], [0.05, 0.9])
    return first - 100 if late >= FIRST_YEAR + 100 and early >= 2000 else first


def in_century(year: int, first_year: int) -> int:
    """Return the year with the same last two digits in the 100 years from `first_year`."""
    return first_year + (year - first_year) % 100


def to_seconds(dates: list[DateParts | None], first_year: int = FIRST_YEAR) -> Array:
    """Return each date as seconds since 1970 in UTC, or NaN if it is None or invalid."""
    text: list[str | None] = [None] * len(dates)
    cycles = np.zeros(len(dates))
    for i, parts in enumerate(dates):
        if parts:
            year, month, day, time = parts
            full_year = int(year) if len(year) == 4 else in_century(int(year), first_year)
            # pandas 2 parses only the years 1678 to 2261, but the calendar repeats every 400 years.
            cycles[i], offset = divmod(full_year - 1800, 400)
            text[i] = f"{1800 + offset}-{month[:3]:0>2}-{day or 1:0>2}{time}"
    with warnings.catch_warnings(action="ignore"):
        timestamps = pd.to_datetime(text, errors="coerce", utc=True, format="mixed")
    elapsed = timestamps.as_unit("us") - pd.Timestamp(0, unit="s", tz="UTC")
    return np.array(elapsed.total_seconds()) + cycles * SECONDS_IN_400_YEARS


def serials_to_seconds(days: Array, date_system: int | None) -> Array:
    """Convert a spreadsheet's serial dates to seconds since 1970, or NaN outside 1927 to 2064."""
    days = days + (1462 if date_system == 1904 else 0)
    is_plausible = (days >= 10_000) & (days <= 60_000)
    return np.where(is_plausible, np.round((days - 25_569) * 86_400), np.nan)


def recover_durations(cells: list[Any], date_system: int) -> Array:
    """Return the hours of a workbook's durations that were read as dates, and NaN for other cells.

    In the format h:mm, 30 hours are read as a date in the first year of the workbook's calendar.
    If the column has any later date, its cells are all real dates.
    """
    hours = np.full(len(cells), np.nan)
    days = {i: day for i, day in enumerate(cells) if isinstance(day, date) and day is not pd.NaT}
    if all(day.year == date_system for day in days.values()):
        for i, day in days.items():
            # In the 1900 system, 1 January is day 1, and there is a 29 February.
            extra_days = 0 if date_system == 1904 else 1 if day.month < 3 else 2
            elapsed = pd.Timestamp(day) - pd.Timestamp(date_system, 1, 1)
            hours[i] = 24 * extra_days + elapsed.total_seconds() / 3600
    return hours


def _possible_orders(match: re.Match[str]) -> list[str]:
    """Return the orders that a date such as 01/02/24 could be in."""
    first, separator, second, last = int(match["a"]), match[2], int(match["b"]), match["c"]
    # Dates with dots rarely begin with the month. Only those with dashes begin with a short year.
    possible = {
        "day_first": second <= 12,
        "month_first": first <= 12 and (separator != "." or second > 12),
        "year_first": second <= 12 and separator == "-" and re.fullmatch(DAY, last),
    }
    return [order for order in possible if possible[order]]


def _split_date(cell: str, order: str | None) -> DateParts | None:
    if match := next(filter(None, (form.fullmatch(cell) for form in FIXED_ORDER)), None):
        year, month, day = match.group("year", "month", "day")
    elif (match := ANY_ORDER.fullmatch(cell)) and (orders := _possible_orders(match)):
        year, month, day = match.group(*ORDERS[order if order in orders else orders[0]])
    else:
        return None
    if month.isdecimal() and not 1 <= int(month) <= 12:
        return None
    time = f" {match['time']}{match['offset'] or ''}" if match["time"] else ""
    return DateParts(year, month, day, time)
