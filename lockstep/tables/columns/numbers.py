"""Parsing numbers in their common written forms: 1,234.5 or 1.234,5, (12), $12, 12 kg, 6:30 pm."""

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
# One pattern per decimal mark. Digits may be grouped in thousands, or in lakhs and crores.
DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:(?:[,' ]\d{3})*|(?:,\d\d)*)[,' ]\d{3})(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
INFINITY = re.compile(r"([-+]?)(?:inf|infinity|∞)", re.IGNORECASE)
CLOCK = re.compile(
    r"(?P<sign>-(?!\d+ day))?(?:(?P<days>-?\d+)(?: days?,? \+?|\.(?=\d\d:\d\d:)))?"
    r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"(?: ?(?P<am_pm>[ap])\.?m\.?)?",
    re.IGNORECASE,
)
ISO_DURATION = re.compile(
    r"(?P<sign>-)?P(?=T?-?\d)(?:(?P<days>-?\d+)D)?"
    r"(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+(?:\.\d+)?)S)?)?"
)
PLAIN_NUMBER = r"-?[0-9]+(\.([0-9]{1,2}|[0-9]{4,}))?|-?0\.[0-9]+"  # not the ambiguous 1.234


class ParsedNumbers(NamedTuple):
    """Each cell's value with a decimal point and with a decimal comma, or NaN, and its unit."""

    with_point: Array
    with_comma: Array
    units: Array

    @classmethod
    def from_text(cls, text: pd.Series) -> "ParsedNumbers":
        """Parse the plain numbers all at once, for speed, and the other cells one by one."""
        with_point, with_comma, units = cls.from_values(np.full(len(text), np.nan))
        plain = text.str.fullmatch(PLAIN_NUMBER).to_numpy()
        with_point[plain] = text[plain].astype(float)
        integers = plain & ~text.str.contains(".", regex=False).to_numpy()
        with_comma[integers] = with_point[integers]
        for i, cell in zip(np.flatnonzero(~plain), text[~plain].tolist(), strict=True):
            with_point[i], with_comma[i], units[i] = _parse_cell(normalize_text(cell))
        return cls(with_point, with_comma, units)

    @classmethod
    def from_values(cls, values: Array, unit: str = "") -> "ParsedNumbers":
        return cls(values.copy(), values.copy(), np.full(len(values), unit, object))

    @property
    def valid(self) -> Array:
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @property
    def ambiguous(self) -> Array:
        """Return a mask of the cells, such as 1,234, that have another value with each mark."""
        return (self.with_point < self.with_comma) | (self.with_point > self.with_comma)

    def infer_decimal_mark(self) -> str | None:
        """Return the decimal mark with which more cells can be parsed, or None for a tie."""
        lead = np.isnan(self.with_comma).sum() - np.isnan(self.with_point).sum()
        return None if lead == 0 else "." if lead > 0 else ","

    def values(self, mark: str | None) -> Array:
        """Return the values with this decimal mark (None is a point), or else with the other."""
        preferred, other = (self.with_comma, self.with_point) if mark == "," else self[:2]
        return np.where(np.isnan(preferred), other, preferred)


def _parse_cell(cell: str) -> tuple[float, float, str]:
    """Return the value with a decimal point, the value with a decimal comma, and the unit."""
    if match := NUMBER.fullmatch(cell):
        signs = match["sign"] + match["inner"] + match["end"]
        if signs in ("", "+", "-", "()"):
            sign = "-" if signs in ("-", "()") else ""
            point, comma = (_to_float(sign, match["digits"], match["exponent"], m) for m in ".,")
            unit = match["before"] + (match["after"] or "")
            return point, comma, unit.removesuffix("s") if len(unit) > 2 else unit  # 1 day, 2 days
    elif match := CLOCK.fullmatch(cell) or ISO_DURATION.fullmatch(cell):
        parts = match.group("days", "hours", "minutes", "seconds")
        days, hours, minutes, seconds = (float(part or 0) for part in parts)
        if am_pm := match.groupdict().get("am_pm"):
            hours = hours % 12 + (12 if am_pm.lower() == "p" else 0)
        # In "-1 days +21:00:00", as Python and pandas write it, only the days are negative.
        value = (24 * days + hours + minutes / 60 + seconds / 3600) * (-1 if match["sign"] else 1)
        return value, value, "h"
    elif match := INFINITY.fullmatch(cell):
        return float(f"{match[1]}inf"), float(f"{match[1]}inf"), ""
    return math.nan, math.nan, ""


def _to_float(sign: str, digits: str, exponent: str | None, mark: str) -> float:
    """Return the number, or NaN if its digits are not valid with this decimal mark."""
    if not (match := DIGITS[mark].fullmatch(digits)):
        return math.nan
    integer_part = re.sub(r"\D", "", match[1])
    if exponent and integer_part != match[1]:  # In 1.234e5, the point can't mark thousands.
        return math.nan
    return float(f"{sign}{integer_part}.{match[2] or 0}{exponent or ''}")
