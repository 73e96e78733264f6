"""The rows of a workbook's sheet."""

import io
import os
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, TypeGuard

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lockstep.core.limits import MAX_BYTES, MAX_CELLS, check_limit
from lockstep.core.text import suggest
from lockstep.errors import BadInput
from lockstep.tables.columns.labels import find_name, name_key
from lockstep.tables.files.content import refusing_damage
from lockstep.tables.files.header import ROWS_SAMPLED, Row

FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
# calamine knows whether a workbook counts its days from 1904, but doesn't tell Python. These are
# the setting's bytes in each format, by the part of the archive that has it.
FROM_1904 = {
    "xl/workbook.xml": rb"""<(\w+:)?workbookPr\s[^>]*\bdate1904=["'](1|true)["']""",
    "xl/workbook.bin": rb"(?s)\A.{3,200}?\x99\x01\x0c[\x01\x21]",  # BrtWbProp, with f1904 set
    "content.xml": rb"<table:null-date\s[^>]*1904-01-01",
}
FROM_1904_IN_XLS = b"\x22\0\2\0\1\0\x0e\0\2\0"  # Date1904, which CalcPrecision follows


class Workbook:
    """Without a sheet's name, it is the first that has the most of the columns wanted."""

    def __init__(self, data: bytes, name: str, sheet: str | None, wanted: Collection[str]) -> None:
        self._name = name
        with _reading(name):
            if data.startswith(b"PK"):
                with zipfile.ZipFile(io.BytesIO(data)) as archive:
                    _require_to_fit(archive, name)
                    _require_intact(archive)
                    from_1904 = _counts_from_1904(archive)
            else:  # the old .xls, which has at most 65,536 rows of 256 cells
                from_1904 = FROM_1904_IN_XLS in data
            self.date_system = 1904 if from_1904 else 1900
            with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
                sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
                self.names = [each.name for each in sheets]
                if sheet is None:
                    candidates = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
                elif found := find_name(sheet, self.names):
                    candidates = [found]
                else:
                    raise BadInput(f"{name} has no sheet {sheet}. {suggest(sheet, self.names)}")
                if not candidates:
                    raise BadInput(f"{name} has no visible sheet of cells.")
                opened = (book.get_sheet_by_name(s, load_merged_cells=False) for s in candidates)
                self.sheet = max(opened, key=lambda each: _promise(each, wanted))

    def rows(self) -> Iterator[Row]:
        """Take the rows in batches, so that the caller's work is done outside `_reading`."""
        rows = _rows(self.sheet)
        while True:
            with _reading(self._name):
                batch = list(islice(rows, 100))
            if not batch:
                return
            yield from batch


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Refuse a damaged workbook. If calamine panics over one, Rust writes a backtrace straight to
    the standard error's descriptor, so that is pointed elsewhere in the meantime."""
    standard_error, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        with refusing_damage(name, "a workbook"):
            yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
        os.close(nowhere)


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """Columns are counted from the first that has a cell. An empty row is as a blank line."""
    if sheet.start is not None:
        for line, cells in enumerate(sheet.iter_rows(), 1):
            row = Row(line, [int(cell) if _is_whole(cell) else cell for cell in cells])
            yield Row(line, []) if row.is_empty else row


def _is_whole(cell: object) -> TypeGuard[float]:
    return isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53


def _promise(sheet: CalamineSheet, wanted: Collection[str]) -> tuple[int, bool]:
    """A name counts in a row with other cells, as in a header, and not in a list of them."""
    names, rows = set(map(name_key, wanted)), islice(_rows(sheet), ROWS_SAMPLED)
    texts = [row.texts for row in rows]
    first_full = max(texts, key=lambda row: sum(map(bool, row)), default=[])
    lead = texts[: texts.index(first_full) + 1] if texts else []
    most = max((len(names.intersection(map(name_key, row))) for row in lead), default=0)
    return most, sheet.width > 1 and sheet.height > 2


def _counts_from_1904(archive: zipfile.ZipFile) -> bool:
    parts = FROM_1904.keys() & archive.namelist()
    return any(re.search(FROM_1904[part], archive.read(part)) for part in parts)


def _require_intact(archive: zipfile.ZipFile) -> None:
    """calamine stops at a part's last tag, before its checksum. zipfile checks what it reads,
    which for the sheets it has done in measuring them."""
    for part in {"xl/sharedStrings.xml", "xl/styles.xml"}.intersection(archive.namelist()):
        archive.read(part)


def _require_to_fit(archive: zipfile.ZipFile, name: str) -> None:
    """calamine makes room for every cell up to the last, however few of them are filled."""
    unpacked = sum(each.file_size for each in archive.infolist())
    check_limit(MAX_BYTES, unpacked, f"Unpacked, {name}", "bytes", "Save it as CSV.")
    for part in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part):
            with archive.open(part) as sheet:
                cells = _extent(sheet)
            advice = "Look for a stray cell far from the table."
            check_limit(MAX_CELLS, cells, f"A sheet of {name}", "cells", advice)


def _extent(sheet: IO[bytes]) -> int:
    """The size that a sheet declares may be wrong, or count cells that only have a colour."""
    rows, columns, piece = 0, {b"A"}, b""
    while more := sheet.read(2**22):
        piece = piece[-200:] + more
        if found := FILLED_CELL.findall(piece):
            letters, numbers = zip(*found, strict=True)
            rows, columns = max(rows, *map(int, set(numbers))), columns.union(letters)
    last = max(columns, key=lambda letters: (len(letters), letters))
    return rows * sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
