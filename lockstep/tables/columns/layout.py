"""The columns that a model was trained on, and finding and reading them in another table."""

from dataclasses import dataclass, field
from heapq import nlargest

import pandas as pd

from lockstep.core.text import join_truncated, suggest
from lockstep.errors import BadInput
from lockstep.tables.columns import dates
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.column import (
    Column,
    Notation,
    ParsedColumn,
    about_unreadable,
    common_notation,
    read_dates,
    read_numbers,
    require_the_same_century,
)
from lockstep.tables.columns.labels import find_name


@dataclass(frozen=True)
class CodePage:
    """The encoding of a text file that is neither ASCII nor Unicode."""

    name: str
    is_guessed: bool


@dataclass(frozen=True)
class Layout:
    columns: list[Column]
    missing: tuple[str, ...] = ()  # the user's markers
    separator: str | None = None
    numbered: list[str] | None = None  # all the table's columns, if it had no header
    written: dict[str, str] = field(default_factory=dict)  # names that had stray spaces
    code_page: CodePage | None = None

    def read(self, frame: pd.DataFrame, notation: Notation) -> tuple[pd.DataFrame, list[str]]:
        """The features, and what the user should know about them."""
        missing = (*self.missing, *notation.missing)
        found = {
            column.name: Cells(frame[name], missing, date_system=notation.date_system)
            for column, name in zip(self.columns, self._names_in(frame), strict=True)
        }
        numbers = [found[each.name] for each in self.columns if each.kind == "number"]
        days = [found[each.name] for each in self.columns if each.kind == "date"]
        mark = common_notation(cells.readings.mark_shown() for cells in numbers)
        order = common_notation(dates.order_shown(cells.labels().tolist()) for cells in days)
        # Semicolons go with another country's numbers and dates.
        is_alike = not notation.separator or (notation.separator == ";") == (self.separator == ";")

        features, notes = {}, []
        for column in self.columns:
            cells, usual = found[column.name], column.notation if is_alike else None
            if column.kind == "category":
                values = cells.labels()
            else:
                if column.kind == "number":
                    read = read_numbers(cells, column.unit, notation, mark or usual)
                else:
                    read = read_dates(cells, notation, order or usual, column.first_year)
                    if column.century_is_guessed:
                        require_the_same_century(cells, read)
                values = read.values
                notes += _checked(column, cells, read)
            features[column.name] = cells.by_row(values)
        if empty := [name for name, cells in found.items() if not cells.filled.any()]:
            notes.append(f"Missing in every row: {join_truncated(empty)}.")
        return pd.DataFrame(features), notes

    def _names_in(self, frame: pd.DataFrame) -> list[str]:
        wanted = dict.fromkeys(column.name for column in self.columns)
        others = [name for name in frame if name not in wanted]
        found = {name: name if name in frame else find_name(name, others) for name in wanted}
        if lacking := [name for name in wanted if found[name] is None]:
            hint = suggest(lacking[0], others) if others else ""
            hint = f" {hint}" if hint.endswith("?") else f" It has: {join_truncated(list(frame))}."
            raise BadInput(
                f"The model needs columns that the table lacks: {join_truncated(lacking)}.{hint}"
            )
        return [name for name in found.values() if name is not None]


def _checked(column: Column, cells: Cells, read: ParsedColumn) -> list[str]:
    """A few strange cells count as missing, as in training. Many mean that something is wrong."""
    notes = (
        [read.doubt] if read.doubt and (read.notation or ".") != (column.notation or ".") else []
    )
    if not read.unreadable.any():
        return notes
    told = about_unreadable(cells, read.unreadable, column)
    # As many words are forgiven as training met. A number in another unit is no word.
    word_counts = cells.counts[read.unreadable & ~cells.readings.readable].tolist()
    forgiven = sum(nlargest(column.stray_words, word_counts))
    if 2 * (cells.rows(read.unreadable) - forgiven) > cells.counts.sum():
        bare = "plain " * (column.kind == "number" and not column.unit)
        raise BadInput(f"{told} In training it held {bare}{column.kind}s.")
    return [*notes, f"{told} Such cells count as missing."]
