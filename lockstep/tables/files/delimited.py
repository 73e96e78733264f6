"""Splitting a CSV or TSV file into rows."""

import csv
import io
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from statistics import mode

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from lockstep.core.limits import MAX_BYTES
from lockstep.errors import BadInput
from lockstep.tables.columns.labels import name_key
from lockstep.tables.columns.strings import TEXT
from lockstep.tables.files.rows import Block, Row
from lockstep.tables.files.text import DecodedText

# The earlier separator wins a tie, since commas also occur inside cells.
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
NO_SEPARATOR = "\x1f"  # a control character, which no text has
SAMPLE_LINES = 200
FIRST_BLOCK_LINE = 110  # The header is looked for among the rows above it.
MIN_BLOCK_BYTES, MAX_BLOCK_BYTES = 2**16, 2**25

csv.field_size_limit(MAX_BYTES)


class DelimitedReader:
    """A reader of delimited text. It detects the separator unless one is given.

    If the first line has only the name `text_column`, each line below it is one whole text.
    """

    def __init__(
        self, text: DecodedText, title: str, separator: str | None, text_column: str | None = None
    ) -> None:
        self._text, self._title = text, title
        sample = list(islice(filter(str.strip, text.lines()), SAMPLE_LINES))
        if text_column and sample and name_key(sample[0].strip('"\n')) == name_key(text_column):
            separator = separator or NO_SEPARATOR
        self.separator = separator or _detect_separator(sample)
        # Keep spaces after the separator where possible, so that names are the same as in pandas.
        skip_spaces = self.separator == " " or f'{self.separator} "' in "".join(sample)
        self._reader = partial(csv.reader, delimiter=self.separator, skipinitialspace=skip_spaces)
        self._skips_spaces, self._block_bytes = skip_spaces, MAX_BLOCK_BYTES
        is_tsv = self.separator == "\t" and sample
        self._tabs_per_row = mode(line.count("\t") for line in sample) if is_tsv else 0

    def rows(self, in_blocks: bool = True) -> Iterator[Row | Block]:
        """Yield the rows. Raise if an unclosed quote would swallow the lines below it."""
        number, lines = 1, list[str]()  # the current row's line number, and the lines that it spans
        stream, next_try = io.BytesIO(self._text.utf_8), 0

        def record_lines() -> Iterator[str]:
            for line in map(bytes.decode, stream):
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
            if in_blocks and cells and number >= FIRST_BLOCK_LINE and stream.tell() >= next_try:
                width = self._tabs_per_row + 1 if self._tabs_per_row else len(cells)
                for block in self._read_blocks(stream, number, width):
                    yield block
                    number += len(block.lines)
                next_try = stream.tell() + MIN_BLOCK_BYTES

    def _read_blocks(self, stream: io.BytesIO, number: int, width: int) -> Iterator[Block]:
        """Yield blocks, and move the stream past them, until an irregular line or the end is near.

        A block that can't be read is halved. One that can be read lets the next be twice as large.
        """
        data = self._text.utf_8
        while not self._skips_spaces:
            start, size = stream.tell(), self._block_bytes
            end = data.find(b"\n", start + size) + 1 or data.rfind(b"\n", start) + 1
            if end and (block := self._read_block(memoryview(data)[start:end], number, width)):
                stream.seek(end)
                number += len(block.lines)
                self._block_bytes = min(2 * size, MAX_BLOCK_BYTES)
                yield block
            elif (size := min(size, end - start)) > MIN_BLOCK_BYTES:
                self._block_bytes = size // 2
            else:
                return

    def _read_block(self, text: memoryview, number: int, width: int) -> Block | None:
        """Split lines with Arrow. Return None unless each is a row of `width` cells, not empty."""
        names = list(map(str, range(width)))
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(text)),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=names
                ),
                arrow_csv.ParseOptions(delimiter=self.separator),
                arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
            )
        except pa.ArrowInvalid:
            return None
        # Arrow drops blank lines and a byte order mark, and accepts an open quote at the end.
        line_count = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        if len(table) != line_count or text[:3] == BOM_UTF8:
            return None
        block = Block(range(number, number + len(table)), table)
        return None if "\n" in table[-1][-1].as_py() or block.has_empty_row() else block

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
        if not any(separator in line for line in lines):
            return 0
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
