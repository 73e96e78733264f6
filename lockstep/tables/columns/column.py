"""What a model stores about a column, and parsing cells as a column of that kind."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from lockstep.core.text import quote_text
from lockstep.errors import BadInput
from lockstep.tables.columns import dates
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.numbers import CURRENCIES
from lockstep.tables.columns.words import normalize_texts
from lockstep_spec import Array

MAX_MAGNITUDE = 1e100  # its square is finite too
MULTIPLIERS = ("%", "k", "K", "M", "bn")  # a spreadsheet shows 0.12 as 12%
HOURS = {"h": 1, "day": 24}  # One column may have both "2 days" and "2 days 06:00:00".

Kind = Literal["number", "date", "category", "text"]


@dataclass(frozen=True)
class Column:
    """An input column, and how its cells were written in the training table."""

    name: str
    kind: Kind
    unit: str = ""  # such as "kg" or "%"
    notation: str | None = None  # the decimal mark or the date order, if known
    stray_words: int = 0  # how many distinct cells could not be parsed as a number or a date
    first_year: int = dates.FIRST_YEAR  # two-digit years stand for the 100 years from this one
    century_is_guessed: bool = False  # first_year isn't the default, and no year had four digits


class Notation(NamedTuple):
    """How a table is written, as far as the file's format or the user's options say."""

    separator: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    option: str = "dataset.{}="  # the template for naming an option in a message
    date_system: int | None = None  # 1900 or 1904, the year from which a workbook counts its days

    def format_option(self, key: str, *values: str) -> str:
        """Return what the user can type, such as "--decimal point or --decimal comma"."""
        return " or ".join(self.option.format(key) + value for value in values)


class ParsedColumn(NamedTuple):
    """A column's values, one per distinct cell, and what was assumed in parsing them."""

    kind: Kind
    values: Array
    invalid: Array  # a mask of the cells that have a value, but could not be parsed
    unit: str = ""
    notation: str | None = None  # the decimal mark or the date order that was used
    note: str = ""  # how an ambiguous cell was read, if there is one
    first_year: int = dates.FIRST_YEAR
    two_digit_years: Sequence[int] = ()  # sorted, with their century added
    four_digit_years: Sequence[int] = ()


def shared_notations(columns: Iterable[tuple[Cells, Kind]]) -> dict[Kind, str | None]:
    """Return by kind the decimal mark or date order that the columns show, or None if they vary."""
    shown: dict[Kind, set[str]] = {kind: set() for kind in get_args(Kind)}
    for cells, kind in columns:
        if kind == "number" and (mark := cells.numbers.infer_decimal_mark()):
            shown[kind].add(mark)
        elif kind == "date" and (order := dates.infer_order(cells.labels().tolist())):
            shown[kind].add(order)
    return {kind: values.pop() if len(values) == 1 else None for kind, values in shown.items()}


def parse_column(
    cells: Cells, kind: Kind, notation: Notation, default: str | None, trained: Column | None = None
) -> ParsedColumn:
    """Parse the cells as numbers, dates, labels or normalized texts.

    `default` is the decimal mark or date order to use if neither the user nor the cells give one.
    The unit and the century come from the `trained` column, or without one from the cells.
    """
    if kind == "number":
        unit = trained.unit if trained else most_common_unit(cells)
        return _parse_numbers(cells, unit, notation, default)
    if kind == "date":
        return _parse_dates(cells, notation, default, trained.first_year if trained else None)
    labels = normalize_texts(cells.labels()) if kind == "text" else cells.labels()
    return ParsedColumn(kind, labels, np.zeros(len(cells.counts), bool))


def _parse_numbers(
    cells: Cells, unit: str, notation: Notation, default_mark: str | None
) -> ParsedColumn:
    """Parse the cells as numbers in this unit. Raise `BadInput` if they are ambiguous."""
    numbers, option = cells.numbers, notation.format_option("decimal", "point", "comma")
    mark = notation.decimal or numbers.infer_decimal_mark()
    ambiguous = numbers.ambiguous & cells.has_value
    if not mark and ambiguous.any() and not _can_resolve(cells, ambiguous, notation, default_mark):
        raise BadInput(
            f"{cells.name} has {cells.quote_first(ambiguous)}, which could be thousands or a "
            f"decimal. To set the decimal mark, use {option}."
        )
    mark = mark or default_mark
    values = numbers.values(mark)
    if (are_excluded := numbers.valid & ~number_mask(cells, unit)).any():
        values = np.where(are_excluded, np.nan, values)
    if unit in HOURS:
        for other in HOURS.keys() - {unit}:
            values = np.where(numbers.units == other, values * (HOURS[other] / HOURS[unit]), values)
    if (too_large := np.abs(values) > MAX_MAGNITUDE).any():
        as_missing = notation.format_option("missing", cells.text[too_large.argmax()])
        raise BadInput(
            f"{cells.name} has {cells.quote_first(too_large)}, which is infinite or too large to "
            f"compute with. Correct it, or use {as_missing} to treat it as a missing value."
        )
    _check_time_format(cells, values)
    note = ""
    if ambiguous.any() and not notation.decimal:
        value = quote_text(f"{cells.by_row(values)[cells.by_row(ambiguous)][0]:g}")
        note = f"In {cells.name}, {cells.quote_first(ambiguous)} was read as {value}."
        note += f" To set the decimal mark, use {option}."
    return ParsedColumn("number", values, cells.has_value & np.isnan(values), unit, mark, note)


def _parse_dates(
    cells: Cells, notation: Notation, default_order: str | None, first_year: int | None
) -> ParsedColumn:
    """Parse the cells as seconds since 1970. Raise `BadInput` if the day's place is unclear."""
    text = cells.labels().tolist()
    examples = dates.examples_by_order(text)
    ambiguous = examples.pop("ambiguous", None) if not notation.dates else None
    order = notation.dates or next(iter(examples), default_order)
    note = ""
    if ambiguous:
        cell = quote_text(ambiguous)
        hint = f"To set the order, use {notation.format_option('dates', '|'.join(dates.ORDERS))}."
        if len(examples) > 1:
            both = " and ".join(map(quote_text, examples.values()))
            raise BadInput(f"{cells.name} has both {both}, so {cell} is ambiguous. {hint}")
        if not order:
            raise BadInput(f"{cells.name} has only ambiguous dates, such as {cell}. {hint}")
        note = f"In {cells.name}, {cell} was read as {order}. {hint}"
    parts = dates.split_dates(text, order)
    years = [date.year for date in parts if date]
    first_year = first_year or dates.infer_first_year(years)
    values = dates.to_seconds(parts, first_year)
    if (unparsed := cells.has_value & np.isnan(values)).any():
        serials = cells.numbers.values(".")[unparsed]
        values[unparsed] = dates.serials_to_seconds(serials, cells.date_system)
    short = sorted(dates.in_century(int(year), first_year) for year in set(years) if len(year) < 4)
    full = sorted(int(year) for year in set(years) if len(year) == 4)
    invalid = cells.has_value & np.isnan(values)
    return ParsedColumn("date", values, invalid, "", order, note, first_year, short, full)


def most_common_unit(cells: Cells) -> str:
    if not cells.has_units:
        return ""
    valid = cells.numbers.valid & cells.has_value
    if not (units := cells.numbers.units[valid]).any():
        return ""
    return pd.Series(cells.counts[valid]).groupby(units).sum().idxmax()


def number_mask(cells: Cells, unit: str | None = None) -> Array:
    """Return a mask of the cells that are numbers in this unit, by default the most common one."""
    if not unit and not cells.has_units:
        return cells.has_value & cells.numbers.valid
    units, unit = cells.numbers.units, most_common_unit(cells) if unit is None else unit
    matches = np.isin(units, list(HOURS)) if unit in HOURS else units == unit
    matches |= cells.is_duration and not unit  # Durations also count as plain numbers of hours.
    # A cell may omit the unit, unless it is a multiplier. Plain numbers may have one currency sign.
    if not matches.all() and unit not in MULTIPLIERS:
        signs = set(units).intersection(CURRENCIES) if not unit else set()
        matches |= np.isin(units, ["", *signs] if len(signs) == 1 else [""])
    return cells.has_value & cells.numbers.valid & matches


def describe_invalid(cells: Cells, column: ParsedColumn) -> str:
    """Return a sentence that counts the cells that could not be parsed, and quotes the first."""
    count, example = cells.count_rows(column.invalid), cells.quote_first(column.invalid)
    unit = f" in {column.unit}" if column.unit else ""
    if count == 1:
        return f"In {cells.name}, 1 cell is not a {column.kind}{unit}: {example}."
    return f"In {cells.name}, {count:,} cells are not {column.kind}s{unit}, such as {example}."


def _can_resolve(cells: Cells, ambiguous: Array, notation: Notation, mark: str | None) -> bool:
    """Return whether the other columns' decimal mark, or the separator, says what 1,234 means."""
    if mark:
        values = cells.numbers.values(mark)
        others = values[~ambiguous & cells.has_value & cells.numbers.valid]
        # Don't trust the mark if the column would then read 948, 972, 987, 1.012, 1.046.
        return len(others) < 3 or np.median(others) < 10 * np.abs(values[ambiguous]).max()
    has_commas = cells.text[ambiguous].str.contains(",").any()
    return notation.separator == "," or (notation.separator != ";" and not has_commas)


def _check_time_format(cells: Cells, values: Array) -> None:
    """Raise if h:mm:ss is mixed with what may be mm:ss, as in 1:01:40 and 58:20."""
    if cells.has_units and (times := (cells.numbers.units == "h") & ~np.isnan(values)).any():
        colons = cells.text.str.count(":").to_numpy()
        full = times & (colons == 2)
        if full.any() and (short := times & (colons == 1) & (values > values[full].max())).any():
            raise BadInput(
                f"{cells.name} has both {cells.quote_first(short)} and {cells.quote_first(full)}, "
                "so the first could be hours or minutes. Write every time as h:mm:ss."
            )
