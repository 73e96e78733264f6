"""How large a table and a network may be. Each is checked before its memory is taken."""

from collections.abc import Sequence
from itertools import pairwise

from lockstep.errors import BadInput

MAX_BYTES = 10**9  # of a file, and of a workbook once it is unpacked
MAX_COLUMNS = 25_000
MAX_CELLS = 200_000_000
MAX_CATEGORIES = 100  # of a column. Rarer ones are pooled, and not refused
MAX_CLASSES = 1000
MAX_VALUES = 500_000_000  # in one array: the encoded table, or the layers' outputs for a batch
MAX_LAYERS = 100
MAX_PARAMETERS = 10_000_000


def check_limit(most: int, count: int, subject: str, unit: str, advice: str = "") -> None:
    if count > most:
        raise BadInput(
            f"{subject} has {count:,} {unit}, and the limit is {most:,}. {advice}".strip()
        )


def check_table_size(rows: int, columns: int, name: str) -> None:
    check_limit(MAX_COLUMNS, columns, name, "columns")
    check_limit(MAX_CELLS, rows * columns, name, "cells")


def check_network_size(sizes: Sequence[int], batch_size: int = 1) -> None:
    """The sizes of its layers, or of those that are known so far."""
    parameters = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    check_limit(MAX_PARAMETERS, parameters, "The network", "parameters", "Lower model.hidden.")
    subject, advice = f"For a batch of {batch_size:,} rows, the network", "Lower train.batch_size."
    check_limit(MAX_VALUES, batch_size * sum(sizes), subject, "values", advice)
