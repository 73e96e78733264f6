"""The rows of a CSV or TSV file."""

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

# A tie goes to the earlier, since commas are also found in cells.
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
LINES_SAMPLED = 200

csv.field_size_limit(MAX_BYTES)


class Delimited:
    def __init__(self, text: DecodedText, name: str, separator: str | None) -> None:
        self._text, self._name = text, name
        sample = list(islice(filter(str.strip, text.lines()), LINES_SAMPLED))
        self.separator = separator or _separator_of(sample)
        # Otherwise spaces stay, and a column has the name that pandas gives it.
        skips = self.separator == " " or f'{self.separator} "' in "".join(sample)
        self._reader = partial(csv.reader, delimiter=self.separator, skipinitialspace=skips)
        self._tabs = mode([line.count("\t") for line in sample] or [0]) * (self.separator == "\t")
        check_limit(MAX_CELLS, text.utf_8.count(self.separator.encode()), name, "cells")

    def rows(self) -> Iterator[Row]:
        """A stray quote is put up with, unless it would swallow the lines below it.

        Many tab-separated files quote nothing, so there a line with all its tabs is a row.
        """
        line, taken = 1, list[str]()

        def lines() -> Iterator[str]:
            for text in self._text.lines():
                taken.append(text)
                yield text

        for cells in self._reader(lines()):
            if self._tabs and '"' in taken[0] and self._are_whole_rows(taken):
                yield from (Row(at, self._cells_of(text)) for at, text in enumerate(taken, line))
            else:
                if taken[1:]:
                    self._require_closed_quotes(taken, line)
                yield Row(line, cells)
            line += len(taken)
            taken.clear()

    def _are_whole_rows(self, lines: list[str]) -> bool:
        return all(text.count("\t") == self._tabs for text in lines if text.strip())

    def _cells_of(self, line: str) -> list[str]:
        """Split one tab-separated line. If a quote takes in a tab or the line's end, it is text."""
        line = line.removesuffix("\n")
        cells = next(self._reader([line + "\n"]))
        return line.split("\t") if any("\t" in c or "\n" in c for c in cells) else cells

    def _require_closed_quotes(self, lines: list[str], line: int) -> None:
        try:
            next(self._reader(lines, strict=True))
        except csv.Error:
            raise BadInput(
                f"Line {line} of {self._name} has a cell that opens with a quote, and "
                'doesn\'t end with one. Inside such a cell, a quote is written twice: "".'
            ) from None


def _separator_of(lines: list[str]) -> str:
    """The one that splits the most rows into the same number of cells. Spaces count only if they
    split the first line too, and no other does as much for half the lines."""

    def rows_alike(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if separator == "\t":  # Its quotes may be plain text.
            widths |= Counter(line.count("\t") + 1 for line in lines if "\t" in line)
        return max(widths.values(), default=0)

    *marks, space = SEPARATORS.values()
    if 2 * rows_alike(best := max(marks, key=rows_alike)) > len(lines):
        return best
    return (
        space if lines[2:] and space in lines[0] and rows_alike(space) >= len(lines) - 1 else best
    )
