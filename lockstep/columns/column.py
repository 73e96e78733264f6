"""What a model knows of a column, and reading cells as that kind of column."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from lockstep.columns import dates
from lockstep.columns.cells import Cells
from lockstep.errors import BadInput, quoted
from lockstep_spec import Array

LARGEST = 1e100  # its square is finite too


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "date", "category"]
    unit: str = ""  # that its numbers are written with
    notation: str | None = None  # its decimal mark or its order of day and month, if known
    words: list[str] = field(default_factory=list)  # that stood where numbers or dates belong


class Notation(NamedTuple):
    """What is known of how a table is written, beyond what a column's own cells show."""

    separator: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None  # as the user gave it
    dates: str | None = None
    option: str = "dataset.{}="  # how the user gives those

    def to_give(self, key: str, *values: str) -> str:
        return " or ".join(self.option.format(key) + value for value in values)


class Read(NamedTuple):
    values: Array  # for each distinct cell
    unreadable: Array  # those that are filled, but not with the column's kind
    unit: str = ""
    notation: str | None = None


def read_numbers(cells: Cells, notation: Notation, usual_mark: str | None) -> Read:
    """The usual mark is that of the table's other columns, or of the table trained on."""
    readings, unit = cells.readings, commonest_unit(cells)
    mark = notation.decimal or readings.mark_shown()
    doubtful = readings.ambiguous & cells.stated
    if not mark and doubtful.any() and not _is_settled(cells, doubtful, notation, usual_mark):
        raise BadInput(
            f"{cells.name} has {cells.example(doubtful)}, which could be thousands or a decimal. "
            f"Give {notation.to_give('decimal', 'point', 'comma')}."
        )
    mark = mark or usual_mark
    values = np.where(are_numbers(cells), readings.values(mark), np.nan)
    if (too_large := np.abs(values) > LARGEST).any():
        marker = notation.to_give("missing", cells.text[too_large.argmax()])
        raise BadInput(
            f"{cells.name} has {cells.example(too_large)}, which is infinite or too large to "
            f"compute with. Correct it, or give {marker} to take it for a missing value."
        )
    return Read(values, cells.stated & np.isnan(values), unit, mark)


def _is_settled(cells: Cells, doubtful: Array, notation: Notation, usual_mark: str | None) -> bool:
    """Whether the rest of the table says what 1,234 means."""
    if usual_mark:  # unless the column goes 948, 987, 1.012, 1.046
        values = cells.readings.values(usual_mark)
        whole = values[~doubtful & cells.stated & cells.readings.readable]
        return len(whole) < 5 or np.median(whole) < 10 * np.abs(values[doubtful]).max()
    has_commas = cells.text[doubtful].str.contains(",").any()
    return notation.separator == "," or (notation.separator != ";" and not has_commas)


def read_dates(cells: Cells, notation: Notation, usual_order: str | None) -> Read:
    text = cells.labels().tolist()
    shown = dates.orders_shown(text)
    either, choice = (
        shown.pop("either", None),
        notation.to_give("dates", "day_first", "month_first"),
    )
    if len(shown) == 2 and either and not notation.dates:
        both = " and ".join(map(quoted, shown.values()))
        raise BadInput(f"{cells.name} has both {both}. For {quoted(either)}, give {choice}.")
    order = notation.dates or next(iter(shown), usual_order)
    if either and not order:
        raise BadInput(
            f"{cells.name} has dates such as {quoted(either)}, and none shows whether the day or "
            f"the month comes first. Give {choice}."
        )
    values = dates.seconds(text, order)
    if (others := cells.stated & np.isnan(values)).any():
        values[others] = dates.seconds_of_serials(cells.readings.values(".")[others])
    return Read(values, cells.stated & np.isnan(values), notation=order)


def commonest_unit(cells: Cells) -> str:
    readable = cells.readings.readable & cells.stated
    if not (units := cells.readings.units[readable]).any():
        return ""
    return pd.Series(cells.counts[readable]).groupby(units).sum().idxmax()


def are_numbers(cells: Cells) -> Array:
    """Beside 500, 10k is not 10. Beside $500 it makes no odds whether 10 has the sign."""
    units, unit = cells.readings.units, commonest_unit(cells)
    alike = units == unit
    if not alike.all():
        signs = [each for each in set(units) if each and each in "$€£¥₹₩₽"]
        if len(signs) == 1 and unit in ("", *signs):
            alike = (units == "") | (units == signs[0])
    return cells.stated & cells.readings.readable & alike


def shared(notations: Iterable[str | None]) -> str | None:
    """The one that all columns have, of those that show any."""
    shown = set(notations) - {None}
    return shown.pop() if len(shown) == 1 else None


def about_unreadable(cells: Cells, unreadable: Array, kind: str) -> str:
    count = cells.rows(unreadable)
    what = f"1 cell is no {kind}:" if count == 1 else f"{count:,} cells are no {kind}s, such as"
    return f"In {cells.name}, {what} {cells.example(unreadable)}."
