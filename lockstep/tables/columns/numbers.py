"""Parsing numbers in their common written forms: 1,234.5 or 1.234,5, (12), $12, 12 kg, 6:30 pm."""

import math
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lockstep.tables.columns.labels import normalize_text
from lockstep.tables.columns.strings import fullmatch, to_numpy, utf_8_codes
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
# The usual forms, which are parsed all at once. The braces stand for the decimal mark.
PLAIN_NUMBER = r"-?[0-9]+(?:[{}][0-9]+)?(?:[eE][-+]?[0-9][0-9]?)?"
MAX_PLAIN_LENGTH = 100  # A longer number could overflow, which some versions of Arrow refuse.
SAMPLE_CELLS = 20
FRACTION = re.compile(r"-?[0-9]*\.[0-9]*[1-9].*")
LEADING_ZERO = "0[0-9]{3,}"  # a code, such as a postcode


class ParsedNumbers(NamedTuple):
    """Each cell's value with a decimal point and with a decimal comma, or NaN, and its unit."""

    with_point: Array
    with_comma: Array
    units: Array

    @classmethod
    def from_text(cls, text: pa.Array) -> "ParsedNumbers":
        """Parse the plain numbers all at once, for speed, and the other cells one by one."""
        with_point, with_comma, units = cls.from_values(np.full(len(text), np.nan))
        rest = np.arange(len(text))  # the positions of the cells that are still in `text`
        for mark, values, others in ((".", with_point, with_comma), (",", with_comma, with_point)):
            plain = fullmatch(text, PLAIN_NUMBER.format(mark))
            plain &= to_numpy(pc.binary_length(text)) <= MAX_PLAIN_LENGTH
            if plain.all():
                values[rest], others[rest] = _parse_plain(text, mark)
                return cls(with_point, with_comma, units)
            if plain.any():
                values[rest[plain]], others[rest[plain]] = _parse_plain(text.filter(plain), mark)
                text, rest = text.filter(~plain), rest[~plain]
        for i, cell in zip(rest, text.to_pylist(), strict=True):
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
        lead = np.count_nonzero(np.isnan(self.with_comma)) - np.count_nonzero(
            np.isnan(self.with_point)
        )
        return None if lead == 0 else "." if lead > 0 else ","

    def values(self, mark: str | None) -> Array:
        """Return the values with this decimal mark (None is a point), or else with the other."""
        preferred, other = (self.with_comma, self.with_point) if mark == "," else self[:2]
        needs_other = np.isnan(preferred) & ~np.isnan(other)
        return np.where(needs_other, other, preferred) if needs_other.any() else preferred


def parse_measurements(text: pa.Array, markers: pc.SetLookupOptions) -> ParsedNumbers | None:
    """Parse a column whose cells are plainly measurements with a decimal point, or else markers.

    Return None for any other column, such as one of integers, of codes or of a single value.
    """
    if not any(map(FRACTION.fullmatch, text[:SAMPLE_CELLS].to_pylist())):
        return None
    filled = to_numpy(pc.binary_length(text)) > 0
    if has_words := _has_other_characters(text):
        filled = ~to_numpy(pc.is_in(pc.ascii_lower(text), options=markers))
    cells = text if filled.all() else text.filter(filled)
    if has_words and _has_other_characters(cells):
        return None
    try:
        values, others = _parse_plain(cells, ".")
    except pa.ArrowInvalid:  # such as 1-2
        return None
    are_whole = values == np.floor(values)
    if are_whole.all() or values.min() == values.max() or not np.isnan(others).any():
        return None
    if are_whole.any() and fullmatch(cells.filter(are_whole), LEADING_ZERO).any():
        return None
    if len(cells) < len(text):
        both = np.full((2, len(text)), np.nan)
        both[0, filled], both[1, filled] = values, others
        values, others = both
    return ParsedNumbers(values, others, np.broadcast_to(np.array("", object), len(text)))


def _has_other_characters(text: pa.Array) -> bool:
    """Return whether there is more than digits, "e" and "-./". A slash fails in parsing."""
    codes = utf_8_codes(text)[0]
    return bool((((codes < ord("-")) | (codes > ord("9"))) & (codes != ord("e"))).any())


def _parse_plain(text: pa.Array, mark: str) -> tuple[Array, Array]:
    """Return the values of plain numbers with their own decimal mark, and with the other one."""
    with_points = text if mark == "." else pc.replace_substring(text, mark, ".")
    values = to_numpy(with_points.cast(pa.float64()))
    codes, bounds = utf_8_codes(text)
    others = np.full(len(text), np.nan)
    if np.count_nonzero(codes == ord(mark)) < len(text):  # No number has two marks.
        has_no_mark = ~np.logical_or.reduceat(codes == ord(mark), bounds[:-1])
        others[has_no_mark] = values[has_no_mark]
    # The mark may separate thousands if it follows 1 to 999 and precedes three digits, as in 1.234.
    marks = bounds[1:] - 4
    cells = np.flatnonzero((codes.take(marks, mode="clip") == ord(mark)) & (marks > bounds[:-1]))
    marks = marks[cells]
    first = bounds[cells] + (values[cells] < 0)
    has_exponent = np.maximum(codes[marks + 1], codes[marks + 2]) > ord("9")
    cells = cells[(codes[first] > ord("0")) & (marks - first <= 3) & ~has_exponent]
    others[cells] = np.round(values[cells] * 1000)
    return values, others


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
