"""Refusing a table with too many cells or columns from its first rows and its number of lines."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from lockstep.core.limits import MAX_CELLS, check_running_total
from lockstep.tables.columns.column import Notation
from lockstep.tables.files.body import parse_rows
from lockstep.tables.files.content import CHUNK_BYTES, Format, ignore_other_errors
from lockstep.tables.files.delimited import DelimitedReader
from lockstep.tables.files.header import SAMPLE_ROWS, ExpectedColumns
from lockstep.tables.files.json_lines import read_json_lines
from lockstep.tables.files.options import ReadOptions
from lockstep.tables.files.parquet import check_parquet_size
from lockstep.tables.files.text import DecodedText

HEAD_BYTES = 2**22
HEAD_LINES = 2 * SAMPLE_ROWS
OTHER_LINES = 40  # allowed for footnotes and totals
NEWLINE, RETURN, QUOTE = b'\n\r"'


class SizeCheck(NamedTuple):
    """Checks that raise only `TooLarge`. A table that they pass is counted again as it is read."""

    options: ReadOptions
    expected: ExpectedColumns
    notation: Notation

    def check_file(self, chunks: Iterator[bytes], file_format: Format, title: str) -> None:
        """Check a file that is too large to load on trust, one chunk at a time."""
        if file_format == "parquet":
            check_parquet_size(chunks, title)
        elif file_format != "workbook":
            start = next(chunks)
            # End with a whole line, and so with a whole character in any encoding.
            end = max(start.rfind(b"\n", 0, HEAD_BYTES), start.rfind(b"\r", 0, HEAD_BYTES)) + 1
            if start.startswith(codecs.BOM_UTF16_LE):
                end += -end % (4 if start.startswith(codecs.BOM_UTF32_LE) else 2)
            encoding, code_page = self.options.encoding, self.expected.code_page
            head = DecodedText(
                start[: end or HEAD_BYTES], title, encoding, code_page, self.notation
            )
            chunks = chain(_split(start), chunks)
            if head.encoding != "utf-8":
                chunks = map(str.encode, codecs.iterdecode(chunks, head.encoding, "replace"))
            self._check(head, chunks, file_format, title)

    def check_text(self, text: DecodedText, file_format: Format, title: str) -> None:
        """Check a text in memory. A small one has many cells if its rows are padded to a header."""
        longest = max(map(len, islice(text.lines(), HEAD_LINES)), default=0)
        if longest * sum(_count_rows(_split(text.utf_8), has_quotes=False)) > MAX_CELLS:
            with ignore_other_errors():
                self._check(text, _split(text.utf_8), file_format, title)

    def _check(
        self, head: DecodedText, chunks: Iterable[bytes], file_format: Format, title: str
    ) -> None:
        """Read the first rows, which checks the columns, and then count the rows in the chunks."""
        options, is_delimited = self.options, file_format == "delimited"
        if is_delimited:
            reader = DelimitedReader(head, title, self.notation.separator, self.expected.text)
            rows = islice(reader.rows(in_blocks=False), HEAD_LINES)
            frame = parse_rows(rows, title, options.header, self.expected, options.skip).frame
        else:
            frame = read_json_lines(islice(head.lines(), HEAD_LINES), title, options.skip).frame
        count = -(frame.index[0] + len(options.skip) + OTHER_LINES)
        for rows_in_chunk in _count_rows(chunks, has_quotes=is_delimited):
            count += rows_in_chunk
            check_running_total(MAX_CELLS, count * frame.shape[1], title, "cells")


def _split(data: bytes) -> Iterator[bytes]:
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


def _count_rows(chunks: Iterable[bytes], has_quotes: bool) -> Iterator[int]:
    """Yield for each chunk how many lines end in it, apart from blank ones and those in quotes."""
    in_quotes = False
    for chunk in chunks:
        codes = np.frombuffer(chunk, np.uint8)
        is_end = (codes == NEWLINE) | (codes == RETURN) if RETURN in chunk else codes == NEWLINE
        ends_row = is_end[1:] > is_end[:-1]
        if has_quotes and (in_quotes or QUOTE in chunk):
            is_quoted = np.logical_xor.accumulate(codes == QUOTE) ^ in_quotes
            ends_row, in_quotes = ends_row & ~is_quoted[1:], is_quoted[-1]
        yield int(np.count_nonzero(ends_row))
