"""The columns that a model was trained on, and finding and parsing them in another table."""

from dataclasses import dataclass, field
from heapq import nlargest

import pandas as pd

from lockstep.core.text import join_truncated, suggest
from lockstep.errors import BadInput
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.column import (
    Column,
    Notation,
    ParsedColumn,
    describe_invalid,
    parse_column,
    shared_notations,
)
from lockstep.tables.columns.labels import find_name


@dataclass(frozen=True)
class CodePage:
    """The encoding of a text file that is neither ASCII nor Unicode."""

    name: str
    is_guessed: bool


@dataclass(frozen=True)
class Layout:
    """The input columns of the training table, and how its file was written."""

    columns: list[Column]
    missing: tuple[str, ...] = ()  # the user's markers for a missing value
    separator: str | None = None
    numbered: list[str] | None = None  # the names of all the table's columns, if it had no header
    written: dict[str, str] = field(default_factory=dict)  # the originals of the names cleaned up
    code_page: CodePage | None = None

    def read(self, frame: pd.DataFrame, notation: Notation) -> tuple[pd.DataFrame, list[str]]:
        """Parse a new table as in training, and return its features and notes for the user."""
        missing = (*self.missing, *notation.missing)
        table = {
            column: Cells(frame[name], missing, date_system=notation.date_system)
            for column, name in zip(self.columns, self._find_columns(frame), strict=True)
        }
        shared = shared_notations((cells, column.kind) for column, cells in table.items())
        # Files with semicolons come from locales that write numbers and dates differently.
        semicolons_match = (notation.separator == ";") == (self.separator == ";")
        same_locale = semicolons_match or not notation.separator

        features, notes = {}, []
        for column, cells in table.items():
            default = shared[column.kind] or (column.notation if same_locale else None)
            parsed = parse_column(cells, column.kind, notation, default, column)
            notes += _compare_with_training(column, cells, parsed)
            features[column.name] = cells.by_row(parsed.values)
        if empty := [column.name for column, cells in table.items() if not cells.filled.any()]:
            notes.append(f"Missing in every row: {join_truncated(empty)}.")
        return pd.DataFrame(features), notes

    def _find_columns(self, frame: pd.DataFrame) -> list[str]:
        """Return the frame's name for each column, or raise if it has no such column."""
        wanted = dict.fromkeys(column.name for column in self.columns)
        others = [name for name in frame if name not in wanted]
        matches = {name: name if name in frame else find_name(name, others) for name in wanted}
        if absent := [name for name in wanted if matches[name] is None]:
            hint = suggest(absent[0], others)
            hint = hint if hint.endswith("?") else f"It has: {join_truncated(list(frame))}."
            raise BadInput(
                f"The model needs columns that the table lacks: {join_truncated(absent)}. {hint}"
            )
        return [name for name in matches.values() if name is not None]


def _compare_with_training(column: Column, cells: Cells, parsed: ParsedColumn) -> list[str]:
    """Return notes on how the cells differ from those in training, or raise if too much does."""
    first, last = column.first_year, column.first_year + 99
    for year in parsed.four_digit_years:
        if column.century_is_guessed and not first <= year <= last:  # The guess may be wrong.
            raise BadInput(
                f"{cells.name} has the year {year}, but training read two-digit years as {first} "
                f"to {last}. Write this file's years with two digits too, or train again with four."
            )
    notation_changed = (parsed.notation or ".") != (column.notation or ".")
    notes = [parsed.note] if parsed.note and notation_changed else []
    if not parsed.invalid.any():
        return notes
    message = describe_invalid(cells, parsed)
    # Allow as many distinct words as training had. A number in another unit is not a word.
    word_counts = cells.counts[parsed.invalid & ~cells.numbers.valid].tolist()
    allowed = sum(nlargest(column.stray_words, word_counts))
    if 2 * (cells.count_rows(parsed.invalid) - allowed) > cells.counts.sum():
        plain = "plain " if column.kind == "number" and not column.unit else ""
        raise BadInput(f"{message} In training it held {plain}{column.kind}s.")
    return [*notes, f"{message} Such cells count as missing."]
