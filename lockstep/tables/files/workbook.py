"""Reading the rows of an Excel or OpenDocument workbook."""

import io
import os
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lockstep.core.limits import MAX_BYTES, MAX_CELLS, check_limit
from lockstep.core.text import suggest
from lockstep.errors import BadInput
from lockstep.tables.columns.labels import find_name, name_key
from lockstep.tables.files.content import translate_parse_errors
from lockstep.tables.files.header import SAMPLE_ROWS
from lockstep.tables.files.rows import Row

FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
# calamine knows whether a workbook counts its days from 1904, but doesn't tell Python. These are
# the patterns of that setting in each format, by the file in the archive that holds it.
FROM_1904 = {
    "xl/workbook.xml": rb"""<(\w+:)?workbookPr\s[^>]*\bdate1904=["'](1|true)["']""",
    "xl/workbook.bin": rb"(?s)\A.{3,200}?\x99\x01\x0c[\x01\x21]",  # BrtWbProp, with f1904 set
    "content.xml": rb"<table:null-date\s[^>]*1904-01-01",
}
FROM_1904_IN_XLS = b"\x22\0\2\0\1\0\x0e\0\2\0"  # Date1904, which CalcPrecision follows


class Workbook:
    """One sheet of a workbook: the one named, or else the first with the most wanted columns."""

    def __init__(self, data: bytes, title: str, sheet: str | None, wanted: Collection[str]) -> None:
        self._title = title
        with _translate_errors(title):
            if data.startswith(b"PK"):
                with zipfile.ZipFile(io.BytesIO(data)) as archive:
                    _check_archive(archive, title)
                    parts = FROM_1904.keys() & archive.namelist()
                    from_1904 = any(re.search(FROM_1904[p], archive.read(p)) for p in parts)
            else:  # the old .xls, which has at most 65,536 rows of 256 cells
                from_1904 = FROM_1904_IN_XLS in data
            self.date_system = 1904 if from_1904 else 1900
            with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
                sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
                self.sheet_names = names = [s.name for s in sheets]
                if sheet is None:
                    candidates = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
                elif match := find_name(sheet, names):
                    candidates = [match]
                else:
                    raise BadInput(f"{title} has no sheet {sheet}. {suggest(sheet, names)}")
                if not candidates:
                    raise BadInput(f"{title} has no visible worksheet.")
                opened = (book.get_sheet_by_name(s, load_merged_cells=False) for s in candidates)
                self.sheet = max(opened, key=lambda candidate: _score_sheet(candidate, wanted))

    def rows(self) -> Iterator[Row]:
        """Yield the rows, read in batches so that the caller runs outside `_translate_errors`."""
        rows = _iter_rows(self.sheet)
        while True:
            with _translate_errors(self._title):
                batch = list(islice(rows, 100))
            if not batch:
                return
            yield from batch


@contextmanager
def _translate_errors(title: str) -> Iterator[None]:
    """Raise `BadInput` for a damaged workbook, and hide the backtrace of a panic in calamine."""
    stderr, devnull = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(devnull, 2)  # Rust writes straight to the file descriptor.
        with translate_parse_errors(title, "a workbook"):
            yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(devnull)


def _iter_rows(sheet: CalamineSheet) -> Iterator[Row]:
    """Yield the rows, from the first used column on. An empty row has no cells, as in a CSV."""
    if sheet.start is not None:
        for line, cells in enumerate(sheet.iter_rows(), 1):
            row = Row(line, list(map(_int_if_exact, cells)))
            yield Row(line, []) if row.is_empty else row


def _int_if_exact(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell


def _score_sheet(sheet: CalamineSheet, wanted: Collection[str]) -> tuple[int, bool]:
    """Return how many wanted names the sheet's header has, and whether it has a table's shape."""
    keys = set(map(name_key, wanted))
    rows = [row.texts for row in islice(_iter_rows(sheet), SAMPLE_ROWS)]
    # Stop at the fullest row, so that a sheet that merely lists the columns doesn't count.
    sizes = [sum(map(bool, row)) for row in rows]
    top = rows[: sizes.index(max(sizes)) + 1] if rows else []
    hits = max((len(keys.intersection(map(name_key, row))) for row in top), default=0)
    return hits, sheet.width > 1 and sheet.height > 2


def _check_archive(archive: zipfile.ZipFile, title: str) -> None:
    """Raise if the workbook is too large to load, or if one of its checksums is wrong."""
    size = sum(info.file_size for info in archive.infolist())
    check_limit(MAX_BYTES, size, f"When unpacked, {title}", "bytes", "Save it as CSV.")
    for part in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part):
            with archive.open(part) as sheet:
                cells = _count_cells(sheet)
            advice = "Look for a stray cell far from the table."
            check_limit(MAX_CELLS, cells, f"A sheet of {title}", "cells", advice)
    # calamine stops before a part's checksum. zipfile verifies all it reads, as the sheets above.
    for part in {"xl/sharedStrings.xml", "xl/styles.xml"}.intersection(archive.namelist()):
        archive.read(part)


def _count_cells(sheet: IO[bytes]) -> int:
    """Return the number of cells up to the last filled one, all of which calamine allocates."""
    # The size that a sheet declares may be wrong, or count cells that only have a colour.
    rows, columns, chunk = 0, {b"A"}, b""
    while more := sheet.read(2**22):
        chunk = chunk[-200:] + more
        if references := FILLED_CELL.findall(chunk):
            letters, numbers = zip(*references, strict=True)
            rows, columns = max(rows, *map(int, set(numbers))), columns.union(letters)
    last = max(columns, key=lambda letters: (len(letters), letters))
    return rows * sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
