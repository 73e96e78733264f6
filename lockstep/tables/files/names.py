"""The names that a header of several rows gives to its columns."""

import re
from collections.abc import Collection
from itertools import zip_longest

from lockstep.tables.columns.labels import name_key

LEFT_BLANK = re.compile(r"Unnamed: \d+_level_\d+")  # as pandas writes a blank that it once read


def joined_names(rows: list[list[str]], wanted: Collection[str] = ()) -> list[str]:
    """Return a name such as "Maths total" for each column.

    A column is called by one part alone if that name is wanted, and no other column has the part.
    """
    columns = _parts_by_column(rows)
    names = [" ".join(dict.fromkeys(filter(None, parts))) for parts in columns]
    lacking = set(map(name_key, wanted)).difference(map(name_key, names))
    found: dict[str, dict[int, str]] = {name: {} for name in lacking}
    for at, parts in enumerate(columns if lacking else []):
        for part in parts:
            if part and name_key(part) in lacking:
                found[name_key(part)][at] = part
    for places in found.values():
        if len(places) == 1:
            [(at, part)] = places.items()
            names[at] = part
    return names


def _parts_by_column(rows: list[list[str]]) -> list[list[str]]:
    """A name that has others below it also covers the blank cells to its right, as a merged cell
    does. A workbook and the CSV that is saved from it therefore get the same names."""
    columns: list[list[str]] = []
    for cells in zip_longest(*rows, fillvalue=""):
        parts = ["" if LEFT_BLANK.fullmatch(cell) else cell for cell in cells]
        blanks = next((level for level, part in enumerate(parts) if part), 0)
        for level in range(blanks):
            if columns and any(columns[-1][level + 1 :]):
                parts[level] = columns[-1][level]
        columns.append(parts)
    return columns
