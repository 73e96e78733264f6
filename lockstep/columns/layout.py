"""The columns that a model was trained on, and finding and reading them in another table."""

from dataclasses import dataclass

import pandas as pd

from lockstep.columns import dates
from lockstep.columns.cells import Cells
from lockstep.columns.column import (
    Column,
    Notation,
    Read,
    about_unreadable,
    read_dates,
    read_numbers,
    shared,
)
from lockstep.columns.labels import find_name
from lockstep.errors import BadInput, quoted, some_of, suggestion


@dataclass(frozen=True)
class Layout:
    columns: list[Column]
    missing: tuple[str, ...] = ()  # the user's markers
    separator: str | None = None
    numbered: list[str] | None = None  # all the table's columns, if it had no header

    def read(self, frame: pd.DataFrame, notation: Notation) -> tuple[pd.DataFrame, list[str]]:
        """The features, and what the user should know about them."""
        missing = (*self.missing, *notation.missing)
        found = {
            column.name: Cells(frame[name], missing)
            for column, name in zip(self.columns, self._names_in(frame), strict=True)
        }
        numbers = [found[each.name] for each in self.columns if each.kind == "number"]
        days = [found[each.name] for each in self.columns if each.kind == "date"]
        mark = shared(cells.readings.mark_shown() for cells in numbers)
        order = shared(dates.order_shown(cells.labels().tolist()) for cells in days)
        # A file with another separator may well come from another country.
        is_alike = notation.separator in (None, self.separator)

        features, notes = {}, []
        for column in self.columns:
            cells, usual = found[column.name], column.notation if is_alike else None
            if column.kind == "category":
                values = cells.labels()
            else:
                if column.kind == "number":
                    read = read_numbers(cells, notation, mark or usual)
                else:
                    read = read_dates(cells, notation, order or usual)
                values = read.values
                notes += _checked(column, cells, read)
            features[column.name] = cells.by_row(values)
        if empty := [name for name, cells in found.items() if not cells.filled.any()]:
            notes.append(f"Missing in every row: {some_of(empty)}.")
        return pd.DataFrame(features), notes

    def _names_in(self, frame: pd.DataFrame) -> list[str]:
        wanted = dict.fromkeys(column.name for column in self.columns)
        others = [name for name in frame if name not in wanted]
        found = {name: name if name in frame else find_name(name, others) for name in wanted}
        if lacking := [name for name in wanted if found[name] is None]:
            hint = suggestion(lacking[0], others) if others else ""
            hint = f" {hint}" if hint.endswith("?") else f" It has: {some_of(list(frame))}."
            raise BadInput(
                f"The model needs columns that the table lacks: {some_of(lacking)}.{hint}"
            )
        return [name for name in found.values() if name is not None]


def _checked(column: Column, cells: Cells, read: Read) -> list[str]:
    """A few strange cells count as missing, as in training. Many mean that something is wrong."""
    units = {column.unit, read.unit}
    has_values = (cells.stated & ~read.unreadable).any()
    # A spreadsheet shows 0.12 as 12%, so a bare number beside that unit could mean either.
    if has_values and len(units) == 2 and ("%" in units or "" not in units):
        now, then = (quoted(unit) if unit else "no unit" for unit in (read.unit, column.unit))
        raise BadInput(f"{cells.name} is written with {now}, but in training it had {then}.")
    if not read.unreadable.any():
        return []
    if not (strange := read.unreadable & ~cells.text.isin(column.words).to_numpy()).any():
        return []
    told = about_unreadable(cells, strange, column.kind)
    if 2 * cells.rows(strange) > cells.counts.sum():
        raise BadInput(f"{told} In training it held {column.kind}s.")
    return [f"{told} Such cells count as missing."]
