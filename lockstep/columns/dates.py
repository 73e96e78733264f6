"""Dates as people write them. Each is put in a form that leaves pandas nothing to guess."""

import re
import warnings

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
LAST_SHORT_YEAR = 39  # 40 is 1940


def look_like_dates(text: list[str]) -> Array:
    return np.array([_spelt_out(cell, None) is not None for cell in text], bool)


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


def seconds(text: list[str], order: str | None) -> Array:
    """Since 1970, in UTC. NaN for what is no date."""
    cells = [_spelt_out(cell, order) for cell in text]
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(cells, errors="coerce", utc=True, format="mixed")
    return np.array((moments - pd.Timestamp(0, unit="s", tz="UTC")).total_seconds())


def seconds_of_serials(days: Array) -> Array:
    """A spreadsheet's date without its format is a count of days. NaN outside 1927 to 2064."""
    is_likely = (days >= 10_000) & (days <= 60_000)
    return np.where(is_likely, np.round((days - 25_569) * 86_400), np.nan)


def _orders_of(found: re.Match[str]) -> list[str]:
    """Nobody puts the month first with dots, or a short year first without dashes."""
    between, last = found[2], found["c"]
    possible = {
        "day_first": int(found["b"]) <= 12,
        "month_first": int(found["a"]) <= 12 and (between != "." or int(found["b"]) > 12),
        "year_first": int(found["b"]) <= 12 and between == "-" and re.fullmatch(DAY, last),
    }
    return [order for order in possible if possible[order]]


def _spelt_out(cell: str, order: str | None) -> str | None:
    """With the whole year first."""
    if found := next(filter(None, (form.fullmatch(cell) for form in UNMISTAKABLE)), None):
        year, month, day = found.group("year", "month", "day")
    elif (found := IN_ANY_ORDER.fullmatch(cell)) and (orders := _orders_of(found)):
        year, month, day = found.group(*ORDERS[order if order in orders else orders[0]])
    else:
        return None
    if month.isdecimal() and not 1 <= int(month) <= 12:
        return None
    if len(year) < 4:
        year = str(int(year) + (2000 if int(year) <= LAST_SHORT_YEAR else 1900))
    time = f" {found['time']}{found['offset'] or ''}" if found["time"] else ""
    return f"{year}-{month[:3]:0>2}-{day or 1:0>2}{time}"
