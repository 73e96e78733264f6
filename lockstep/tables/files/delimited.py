"""Splitting a CSV or TSV file into rows."""

import csv
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from statistics import mode

from lockstep.core.limits import MAX_BYTES, MAX_CELLS, check_limit
from lockstep.errors import BadInput
from lockstep.tables.files.header import Row
from lockstep.tables.files.text import DecodedText

# The earlier separator wins a tie, since commas also occur inside cells.
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
SAMPLE_LINES = 200

csv.field_size_limit(MAX_BYTES)


class DelimitedReader:
    """A reader of delimited text. It detects the separator unless one is given."""

    def __init__(self, text: DecodedText, title: str, separator: str | None) -> None:
        self._text, self._title = text, title
        sample = list(islice(filter(str.strip, text.lines()), SAMPLE_LINES))
        self.separator = separator or _detect_separator(sample)
        # Keep spaces after the separator where possible, so that names are the same as in pandas.
        skip_spaces = self.separator == " " or f'{self.separator} "' in "".join(sample)
        self._reader = partial(csv.reader, delimiter=self.separator, skipinitialspace=skip_spaces)
        is_tsv = self.separator == "\t" and sample
        self._tabs_per_row = mode(line.count("\t") for line in sample) if is_tsv else 0
        check_limit(MAX_CELLS, text.utf_8.count(self.separator.encode()), title, "cells")

    def rows(self) -> Iterator[Row]:
        """Yield the rows. Raise if an unclosed quote would swallow the lines below it."""
        number, lines = 1, list[str]()  # the current row's line number, and the lines that it spans

        def record_lines() -> Iterator[str]:
            for line in self._text.lines():
                lines.append(line)
                yield line

        for cells in self._reader(record_lines()):
            # Many TSV files quote nothing, so there a line with all its tabs is a row.
            if self._tabs_per_row and '"' in lines[0] and self._have_all_tabs(lines):
                yield from (Row(i, self._split_tsv(line)) for i, line in enumerate(lines, number))
            else:
                if len(lines) > 1:
                    self._check_quotes(lines, number)
                yield Row(number, cells)
            number += len(lines)
            lines.clear()

    def _have_all_tabs(self, lines: list[str]) -> bool:
        return all(line.count("\t") == self._tabs_per_row for line in lines if line.strip())

    def _split_tsv(self, line: str) -> list[str]:
        """Split one line. Quotes are plain text if they would enclose a tab or the line's end."""
        line = line.removesuffix("\n")
        cells = next(self._reader([line + "\n"]))
        return line.split("\t") if any("\t" in cell or "\n" in cell for cell in cells) else cells

    def _check_quotes(self, lines: list[str], number: int) -> None:
        """Raise `BadInput` if a row spans these lines only because a quote was left open."""
        try:
            next(self._reader(lines, strict=True))
        except csv.Error:
            raise BadInput(
                f"Line {number} of {self._title} has a cell that opens with a quote but doesn't "
                'end with one. Close the quote, and write any quote inside the cell twice: "".'
            ) from None


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most rows into the same number of cells."""

    def count_equal_rows(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if separator == "\t":  # In a TSV file, quotes may be plain text.
            widths |= Counter(line.count("\t") + 1 for line in lines if "\t" in line)
        return max(widths.values(), default=0)

    *others, space = SEPARATORS.values()
    best = max(others, key=count_equal_rows)
    # Try spaces only if no other separator fits half the lines, and the first line has a space.
    try_space = 2 * count_equal_rows(best) <= len(lines) and len(lines) > 2 and space in lines[0]
    return space if try_space and count_equal_rows(space) >= len(lines) - 1 else best
