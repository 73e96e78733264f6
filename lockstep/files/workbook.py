"""The rows of a workbook's sheet."""

import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, TypeGuard

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lockstep.columns.labels import bare, find_name
from lockstep.errors import BadInput, suggestion
from lockstep.files.header import ROWS_SAMPLED, Row
from lockstep.limits import MOST_BYTES, MOST_CELLS, require_at_most

FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


class Workbook:
    """Without a sheet's name, it is the first that has the most of the columns wanted."""

    def __init__(self, path: Path, sheet: str | None, wanted: Collection[str]) -> None:
        _require_to_fit(path)
        with CalamineWorkbook.from_path(path) as book:
            sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            self.names = [each.name for each in sheets]
            if sheet is None:
                candidates = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
            elif found := find_name(sheet, self.names):
                candidates = [found]
            else:
                raise BadInput(f"{path.name} has no sheet {sheet}. {suggestion(sheet, self.names)}")
            if not candidates:
                raise BadInput(f"{path.name} has no visible sheet of cells.")
            opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in candidates)
            self.sheet = max(opened, key=lambda each: _promise(each, wanted))

    def rows(self) -> Iterator[Row]:
        return _rows(self.sheet)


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
    names, rows = set(map(bare, wanted)), islice(_rows(sheet), ROWS_SAMPLED)
    texts = [row.texts for row in rows]
    first_full = max(texts, key=lambda row: sum(map(bool, row)), default=[])
    lead = texts[: texts.index(first_full) + 1] if texts else []
    most = max((len(names.intersection(map(bare, row))) for row in lead), default=0)
    return most, sheet.width > 1 and sheet.height > 2


def _require_to_fit(path: Path) -> None:
    """calamine makes room for every cell up to the last, however few of them are filled."""
    if not zipfile.is_zipfile(path):  # the old .xls, which has at most 65,536 rows of 256 cells
        return
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(each.file_size for each in archive.infolist())
        require_at_most(MOST_BYTES, unpacked, f"Unpacked, {path.name}", "bytes", "Save it as CSV.")
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                with archive.open(name) as sheet:
                    cells = _extent(sheet)
                advice = "Look for a stray cell far from the table."
                require_at_most(MOST_CELLS, cells, f"A sheet of {path.name}", "cells", advice)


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
