"""The rows of a CSV or TSV file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice

import charset_normalizer

from lockstep.columns.column import Notation
from lockstep.errors import BadInput, quoted
from lockstep.files.header import Row
from lockstep.limits import MOST_BYTES, MOST_CELLS, require_at_most

# A tie goes to the earlier, since commas are also found in cells.
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
LINES_SAMPLED = 200
# What spreadsheets save. Among all encodings, a Western table is often taken for a Czech one.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030", "cp949", "big5"]

csv.field_size_limit(MOST_BYTES)


class Delimited:
    def __init__(self, content: bytes, name: str, encoding: str | None, notation: Notation) -> None:
        self.name, self.notes = name, []
        option = notation.to_give("encoding", "NAME")
        if encoding:
            text = _decoded(content, encoding, name)
        elif matches := charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=9):
            # Its ranking is for prose. A table that is valid UTF-8 is that, however odd it looks.
            found = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset)
            text = str(found)
            word = not found.encoding.startswith("utf") and re.search(r"\w{0,20}[^\0-~]\w*", text)
            if word:
                self.notes.append(f"Read as {found.encoding}, giving {quoted(word[0])} ({option}).")
        else:
            raise BadInput(f"{name} is not text, or its encoding is unusual. Give {option}.")
        # Not `StringIO`, which takes four bytes for every character.
        self._content = re.sub(r"\A\ufeff?(sep=.(?=[\r\n]))?", "", text, count=1).encode()
        sample = list(islice(filter(str.strip, self._lines()), LINES_SAMPLED))
        self.separator = notation.separator or _separator_of(sample)
        # Otherwise spaces stay, and a column has the name that pandas gives it.
        self._skips_spaces = self.separator == " " or f'{self.separator} "' in "".join(sample)
        require_at_most(MOST_CELLS, self._content.count(self.separator.encode()), name, "cells")

    def rows(self) -> Iterator[Row]:
        """A stray quote is put up with, unless it would swallow the lines below it."""
        line, taken = 1, list[str]()

        def lines() -> Iterator[str]:
            for text in self._lines():
                taken.append(text)
                yield text

        reader = partial(csv.reader, delimiter=self.separator, skipinitialspace=self._skips_spaces)
        for cells in reader(lines()):
            if taken[1:]:
                try:
                    next(reader(taken, strict=True))
                except csv.Error:
                    raise BadInput(
                        f"Line {line} of {self.name} has a cell that opens with a quote, and "
                        'doesn\'t end with one. Inside such a cell, a quote is written twice: "".'
                    ) from None
            yield Row(line, cells)
            line += len(taken)
            taken.clear()

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._content), "utf-8", newline=None)


def _decoded(content: bytes, encoding: str, name: str) -> str:
    try:
        return content.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise BadInput(f"Can't read {name} as {encoding}: {error}.") from None


def _separator_of(lines: list[str]) -> str:
    """The one that splits the most rows into the same number of cells. Spaces count only if they
    split the first line too, and no other does as much for half the lines."""

    def rows_alike(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    *marks, space = SEPARATORS.values()
    if 2 * rows_alike(best := max(marks, key=rows_alike)) > len(lines):
        return best
    return (
        space if lines[2:] and space in lines[0] and rows_alike(space) >= len(lines) - 1 else best
    )
