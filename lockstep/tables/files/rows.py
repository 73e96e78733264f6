"""The rows of a file as a reader yields them: one by one, or many regular ones in a block."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc


class Row(NamedTuple):
    line: int  # counted from 1, as an editor or a spreadsheet shows it
    cells: list[Any]

    @property
    def texts(self) -> list[str]:
        return [str(cell).strip() for cell in self.cells]

    @property
    def is_empty(self) -> bool:
        return not any(str(cell).strip() for cell in self.cells)


class Block(NamedTuple):
    """Rows of text on consecutive lines. All have the same number of cells, and none is empty."""

    lines: range
    table: pa.Table

    def rows(self) -> Iterator[Row]:
        for batch_start in range(0, len(self.lines), size := 2**20 // self.table.num_columns + 1):
            lines, table = self.slice(batch_start, batch_start + size)
            cells = zip(*(column.to_numpy().tolist() for column in table.columns), strict=True)
            yield from map(Row, lines, map(list, cells))

    def slice(self, start: int, end: int) -> "Block":
        return Block(self.lines[start:end], self.table[start:end])

    def has_row(self, cells: list[str]) -> bool:
        """Return whether some row has exactly these cells."""
        is_as_wide = len(cells) == self.table.num_columns
        return is_as_wide and self._has_row_where(lambda i, column: pc.equal(column, cells[i]))

    def has_empty_row(self) -> bool:
        return self._has_row_where(lambda _, column: pc.equal(pc.utf8_trim_whitespace(column), ""))

    def _has_row_where(self, test: Callable[[int, pa.ChunkedArray], pa.ChunkedArray]) -> bool:
        """Return whether the test holds for every cell of some row. Few columns rule that out."""
        passed = True
        for i in range(self.table.num_columns):
            passed = pc.and_(passed, test(i, self.table[i]))
            if not pc.any(passed).as_py():
                return False
        return True


Rows = Iterator[Row | Block]


def split_blocks(rows: Rows, needs_splitting: Callable[[Block], bool]) -> Rows:
    """Yield the rows and blocks, with the blocks that need it split into single rows."""
    for row in rows:
        if isinstance(row, Block) and needs_splitting(row):
            yield from row.rows()
        else:
            yield row
