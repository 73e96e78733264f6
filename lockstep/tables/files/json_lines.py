"""Reading a JSON Lines file, which has one object on each line."""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

import pandas as pd

from lockstep.core.limits import check_table_size
from lockstep.errors import BadInput
from lockstep.tables.columns.frames import normalize_column
from lockstep.tables.files.body import RawTable
from lockstep.tables.files.content import translate_parse_errors

CHUNK_ROWS = 10_000


def read_json_lines(lines: Iterable[str], title: str, skip: Collection[int]) -> RawTable:
    """Read the table line by line, since pandas and Arrow alter or reject mixed-type columns."""
    records = _parse_lines(lines, title, skip)
    chunks, keys, rows = [], set[str](), 0
    with translate_parse_errors(title, "JSON Lines"):
        while chunk := dict(islice(records, CHUNK_ROWS)):
            keys.update(*chunk.values())
            check_table_size(rows := rows + len(chunk), len(keys), title)
            index = pd.Index(list(chunk), name="line")
            chunks.append(pd.DataFrame(list(chunk.values()), index, dtype=object))
        if not keys:
            raise BadInput(f"{title} is empty.")
        frame = pd.concat(chunks)
        columns = {i: normalize_column(frame[key]) for i, key in enumerate(frame)}
    return RawTable(pd.DataFrame(columns), list(frame), [])


def _parse_lines(
    lines: Iterable[str], title: str, skip: Collection[int]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and the flattened object of each line."""
    advice = 'Write one whole object on each line, such as {"age": 31, "plan": "Basic"}.'
    for number, line in enumerate(lines, 1):
        if line.strip() and number not in skip:
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                cause = f"Line {number} of {title} is not valid JSON at character {error.pos + 1}."
                raise BadInput(f"{cause} {advice}") from None
            if not isinstance(record, dict):
                raise BadInput(f"Line {number} of {title} is not a JSON object. {advice}")
            yield number, dict(_flatten(record))


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield nested values under dotted keys, such as address.city, like `pd.json_normalize`."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
