"""Numbers as people write them: 1,234.5 or 1.234,5, (12), $12, 12 kg, 6:30 pm."""

import math
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from lockstep.tables.columns.labels import normalize_text
from lockstep_spec import Array

CURRENCIES = "$€£¥₹₩₽"
CURRENCY = f"[{CURRENCIES}]"
NUMBER = re.compile(
    rf"(?P<sign>[-+(]?)(?P<before>{CURRENCY}?) ?(?P<inner>[-(]?)"
    r"(?P<digits>\d[\d.,' ]*(?<! )|[.,]\d+)(?P<exponent>[eE][-+]?\d+)?"
    rf"(?: ?(?P<after>%|{CURRENCY}|(?:°|[^\W\d_])[^\s.,()+-]{{0,9}}))?(?P<end>[-)]?)"
)
# By the decimal mark. Digits may be grouped in thousands, or in lakhs and crores.
DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:(?:[,' ]\d{3})*|(?:,\d\d)*)[,' ]\d{3})(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
INFINITY = re.compile(r"([-+]?)(?:inf|infinity|∞)", re.IGNORECASE)
CLOCK = re.compile(
    r"(?P<sign>-(?!\d+ day))?(?:(?P<days>-?\d+)(?: days?,? \+?|\.(?=\d\d:\d\d:)))?"
    r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE,
)
ISO_DURATION = re.compile(
    r"(?P<sign>-)?P(?=T?-?\d)(?:(?P<days>-?\d+)D)?"
    r"(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+(?:\.\d+)?)S)?)?"
)
UNMISTAKABLE = r"-?[0-9]+(\.([0-9]{1,2}|[0-9]{4,}))?|-?0\.[0-9]+"  # unlike 1.234


class Readings(NamedTuple):
    """Of each cell: its value if the decimal mark is a point, and if it is a comma. NaN where it
    can't be read that way."""

    with_point: Array
    with_comma: Array
    units: Array

    @classmethod
    def of(cls, text: pd.Series) -> "Readings":
        """Most cells of most tables are read all at once."""
        found = cls.of_numbers(np.full(len(text), np.nan))
        easy = text.str.fullmatch(UNMISTAKABLE).to_numpy()
        found.with_point[easy] = text[easy].astype(float)
        whole = easy & ~text.str.contains(".", regex=False).to_numpy()
        found.with_comma[whole] = found.with_point[whole]
        for at, cell in zip(np.flatnonzero(~easy), text[~easy].tolist(), strict=True):
            found.with_point[at], found.with_comma[at], found.units[at] = _read(
                normalize_text(cell)
            )
        return found

    @classmethod
    def of_numbers(cls, values: Array, unit: str = "") -> "Readings":
        return cls(values.copy(), values.copy(), np.full(len(values), unit, object))

    @property
    def readable(self) -> Array:
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @property
    def ambiguous(self) -> Array:
        return (self.with_point < self.with_comma) | (self.with_point > self.with_comma)

    def mark_shown(self) -> str | None:
        """The decimal mark of most of the cells that can be read in only one way."""
        lead = np.isnan(self.with_comma).sum() - np.isnan(self.with_point).sum()
        return None if lead == 0 else "." if lead > 0 else ","

    def values(self, mark: str | None) -> Array:
        first, second = (self.with_comma, self.with_point) if mark == "," else self[:2]
        return np.where(np.isnan(first), second, first)


def _read(cell: str) -> tuple[float, float, str]:
    if found := NUMBER.fullmatch(cell):
        signs = found["sign"] + found["inner"] + found["end"]
        if signs in ("", "+", "-", "()"):
            sign = "-" if signs in ("-", "()") else ""
            point, comma = (_value(sign, found["digits"], found["exponent"], m) for m in DIGITS)
            unit = found["before"] + (found["after"] or "")
            return point, comma, unit.removesuffix("s") if len(unit) > 2 else unit  # 1 day, 2 days
    elif found := CLOCK.fullmatch(cell) or ISO_DURATION.fullmatch(cell):
        parts = found.group("days", "hours", "minutes", "seconds")
        days, hours, minutes, seconds = (float(part or 0) for part in parts)
        if half := found.groupdict().get("half"):
            hours = hours % 12 + 12 * (half.lower() == "p")
        # In "-1 days +21:00:00", as Python and pandas write it, only the days are negative.
        value = (24 * days + hours + minutes / 60 + seconds / 3600) * (-1 if found["sign"] else 1)
        return value, value, "h"
    elif found := INFINITY.fullmatch(cell):
        return float(f"{found[1]}inf"), float(f"{found[1]}inf"), ""
    return math.nan, math.nan, ""


def _value(sign: str, digits: str, exponent: str | None, mark: str) -> float:
    if not (found := DIGITS[mark].fullmatch(digits)):
        return math.nan
    whole = re.sub(r"\D", "", found[1])
    if exponent and whole != found[1]:  # nobody groups the digits of 1.234e5
        return math.nan
    return float(f"{sign}{whole}.{found[2] or 0}{exponent or ''}")
