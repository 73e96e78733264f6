"""What a model knows of a column, and reading cells as that kind of column."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from lockstep.core.text import quote_text
from lockstep.errors import BadInput
from lockstep.tables.columns import dates
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.numbers import CURRENCIES
from lockstep_spec import Array

LARGEST = 1e100  # its square is finite too
FACTORS = ("%", "k", "K", "M", "bn")  # a spreadsheet shows 0.12 as 12%
HOURS = {"h": 1, "day": 24}  # Durations are written as "2 days" beside "2 days 06:00:00".

Kind = Literal["number", "date", "category"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    unit: str = ""  # that its numbers are written with
    notation: str | None = None  # its decimal mark or its order of day and month, if known
    stray_words: int = 0  # how many different texts stood where numbers or dates belong
    first_year: int = dates.FIRST_YEAR  # of the hundred that its two-digit years stand for
    century_is_guessed: bool = False  # whether those are unusual, and no whole year bore them out


class Notation(NamedTuple):
    """What is known of how a table is written, beyond what a column's own cells show."""

    separator: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None  # as the user gave it
    dates: str | None = None
    option: str = "dataset.{}="  # how the user gives those
    date_system: int | None = None  # 1900 or 1904, the year from which a workbook counts its days

    def to_give(self, key: str, *values: str) -> str:
        return " or ".join(self.option.format(key) + value for value in values)


class ParsedColumn(NamedTuple):
    values: Array  # for each distinct cell
    unreadable: Array  # those that are filled, but not with the column's kind
    notation: str | None
    doubt: str  # how a cell was read that could mean something else, if there is one
    first_year: int = dates.FIRST_YEAR


def read_numbers(
    cells: Cells, unit: str, notation: Notation, usual_mark: str | None
) -> ParsedColumn:
    """The usual mark is that of the table's other columns, or of the table trained on."""
    readings, choice = cells.readings, notation.to_give("decimal", "point", "comma")
    mark = notation.decimal or readings.mark_shown()
    doubtful = readings.ambiguous & cells.stated
    if not mark and doubtful.any() and not _is_settled(cells, doubtful, notation, usual_mark):
        raise BadInput(
            f"{cells.name} has {cells.example(doubtful)}, which could be thousands or a decimal. "
            f"Give {choice}."
        )
    mark = mark or usual_mark
    values = np.where(are_numbers(cells, unit), readings.values(mark), np.nan)
    if unit in HOURS:
        for other in HOURS.keys() - {unit}:
            values[readings.units == other] *= HOURS[other] / HOURS[unit]
    _require_finite(cells, values, notation)
    _require_one_kind_of_time(cells, values)
    doubt = ""
    if doubtful.any() and not notation.decimal:
        value = cells.by_row(values)[cells.by_row(doubtful)][0]
        doubt = f"In {cells.name}, took {cells.example(doubtful)} for {value:g} ({choice})."
    return ParsedColumn(values, cells.stated & np.isnan(values), mark, doubt)


def read_dates(
    cells: Cells, notation: Notation, usual_order: str | None, first_year: int | None = None
) -> ParsedColumn:
    """The first year is that of the column trained on. Without one, the cells settle it."""
    text, choice = cells.labels().tolist(), notation.to_give("dates", "|".join(dates.ORDERS))
    shown = dates.orders_shown(text)
    either = shown.pop("either", None) if not notation.dates else None
    order = notation.dates or next(iter(shown), usual_order)
    if either and len(shown) > 1:
        both = " and ".join(map(quote_text, shown.values()))
        raise BadInput(f"{cells.name} has both {both}. For {quote_text(either)}, give {choice}.")
    if either and not order:
        raise BadInput(
            f"{cells.name} has dates such as {quote_text(either)}, and none shows which part comes "
            f"first. Give {choice}."
        )
    first_year = first_year or dates.first_year_shown(text, order)
    values = dates.seconds(text, order, first_year)
    if (others := cells.stated & np.isnan(values)).any():
        serials = cells.readings.values(".")[others]
        values[others] = dates.seconds_of_serials(serials, cells.date_system)
    doubt = f"In {cells.name}, took {quote_text(either)} as {order} ({choice})." if either else ""
    return ParsedColumn(values, cells.stated & np.isnan(values), order, doubt, first_year)


def commonest_unit(cells: Cells) -> str:
    readable = cells.readings.readable & cells.stated
    if not (units := cells.readings.units[readable]).any():
        return ""
    return pd.Series(cells.counts[readable]).groupby(units).sum().idxmax()


def are_numbers(cells: Cells, unit: str | None = None) -> Array:
    """In this unit, or in their commonest. A unit may go unwritten unless it is a factor, and a
    currency's sign makes no odds among bare numbers."""
    units, unit = cells.readings.units, commonest_unit(cells) if unit is None else unit
    fitting = np.isin(units, list(HOURS)) if unit in HOURS else units == unit
    fitting |= cells.are_durations and not unit  # They are bare hours too.
    if not fitting.all() and unit not in FACTORS:
        signs = set(units).intersection(CURRENCIES) if not unit else set()
        fitting |= np.isin(units, ["", *signs] if len(signs) == 1 else [""])
    return cells.stated & cells.readings.readable & fitting


def common_notation(notations: Iterable[str | None]) -> str | None:
    """The one that all columns have, of those that show any."""
    shown = set(notations) - {None}
    return shown.pop() if len(shown) == 1 else None


def notes_on(read: ParsedColumn) -> list[str]:
    """If nothing in the table shows its decimal mark, it is only the custom that says so."""
    return [read.doubt] if read.doubt and not read.notation else []


def about_short_years(cells: Cells, read: ParsedColumn) -> list[str]:
    years = dates.short_years(cells.labels().tolist(), read.notation, read.first_year)
    return [f"In {cells.name}, took short years for {years[0]} to {years[-1]}."] if years else []


def guessed_the_century(cells: Cells, read: ParsedColumn) -> bool:
    is_unusual = read.first_year != dates.FIRST_YEAR
    return is_unusual and not dates.whole_years(cells.labels().tolist(), read.notation)


def require_the_same_century(cells: Cells, read: ParsedColumn) -> None:
    """A whole year outside the hundred that training guessed shows that they may be wrong."""
    last_year = read.first_year + 99
    for year in dates.whole_years(cells.labels().tolist(), read.notation):
        if not read.first_year <= year <= last_year:
            raise BadInput(
                f"{cells.name} has the year {year}, but training took years of two digits for "
                f"{read.first_year} to {last_year}. Write this file's years with two digits too, "
                "or train again with four."
            )


def about_unreadable(cells: Cells, unreadable: Array, column: Column) -> str:
    count, kind = cells.rows(unreadable), column.kind
    unit = f" in {column.unit}" if column.unit else ""
    what = f"1 cell is no {kind}{unit}:"
    if count > 1:
        what = f"{count:,} cells are no {kind}s{unit}, such as"
    return f"In {cells.name}, {what} {cells.example(unreadable)}."


def _is_settled(cells: Cells, doubtful: Array, notation: Notation, usual_mark: str | None) -> bool:
    """Whether the rest of the table says what 1,234 means."""
    if usual_mark:
        values = cells.readings.values(usual_mark)
        whole = values[~doubtful & cells.stated & cells.readings.readable]
        # It doesn't if the column would then go 948, 972, 987, 1.012, 1.046.
        return len(whole) < 3 or np.median(whole) < 10 * np.abs(values[doubtful]).max()
    has_commas = cells.text[doubtful].str.contains(",").any()
    return notation.separator == "," or (notation.separator != ";" and not has_commas)


def _require_finite(cells: Cells, values: Array, notation: Notation) -> None:
    if (too_large := np.abs(values) > LARGEST).any():
        marker = notation.to_give("missing", cells.text[too_large.argmax()])
        raise BadInput(
            f"{cells.name} has {cells.example(too_large)}, which is infinite or too large to "
            f"compute with. Correct it, or give {marker} to take it for a missing value."
        )


def _require_one_kind_of_time(cells: Cells, values: Array) -> None:
    """Beside 1:01:40, 58:20 is no count of hours."""
    if (times := (cells.readings.units == "h") & ~np.isnan(values)).any():
        colons = cells.text.str.count(":").to_numpy()
        full = times & (colons == 2)
        if full.any() and (short := times & (colons == 1) & (values > values[full].max())).any():
            raise BadInput(
                f"{cells.name} has {cells.example(short)} beside {cells.example(full)}, so it "
                "could be hours or minutes. Write every time as h:mm:ss."
            )
