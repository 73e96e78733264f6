"""The table in a JSON Lines file, which has an object on each line."""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

import pandas as pd

from lockstep.core.limits import check_table_size
from lockstep.errors import BadInput
from lockstep.tables.columns.frames import normalize_column
from lockstep.tables.files.body import RawTable
from lockstep.tables.files.content import refusing_damage

ROWS_AT_ONCE = 10_000


def json_lines_body(lines: Iterable[str], name: str, skip: Collection[int]) -> RawTable:
    """Read line by line, since pandas and Arrow change or refuse a column of mixed types."""
    records = _records(lines, name, skip)
    pieces, keys, rows = [], set[str](), 0
    with refusing_damage(name, "JSON Lines"):
        while piece := dict(islice(records, ROWS_AT_ONCE)):
            keys.update(*piece.values())
            check_table_size(rows := rows + len(piece), len(keys), name)
            index = pd.Index(list(piece), name="line")
            pieces.append(pd.DataFrame(list(piece.values()), index, dtype=object))
        if not keys:
            raise BadInput(f"{name} is empty.")
        frame = pd.concat(pieces)
        columns = {at: normalize_column(frame[key]) for at, key in enumerate(frame)}
    return RawTable(pd.DataFrame(columns), list(frame), [])


def _records(
    lines: Iterable[str], name: str, skip: Collection[int]
) -> Iterator[tuple[int, dict[str, Any]]]:
    advice = 'JSON Lines has one whole object on each line, such as {"age": 31, "plan": "Basic"}.'
    for number, line in enumerate(lines, 1):
        if line.strip() and number not in skip:
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                cause = f"Line {number} of {name} is not valid JSON at character {error.pos + 1}."
                raise BadInput(f"{cause} {advice}") from None
            if not isinstance(record, dict):
                raise BadInput(f"Line {number} of {name} is not a JSON object. {advice}")
            yield number, dict(_flattened(record))


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Name the values of a nested object as `pandas.json_normalize` does: address.city."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
