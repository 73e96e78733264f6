"""How large a table and a network may be. Each is checked before its memory is taken."""

from collections.abc import Sequence
from itertools import pairwise

from lockstep.errors import BadInput

MOST_BYTES = 10**9  # of a file, and of a workbook once it is unpacked
MOST_COLUMNS = 25_000
MOST_CELLS = 200_000_000
MOST_CATEGORIES = 100  # of a column. Rarer ones are pooled, and not refused
MOST_CLASSES = 1000
MOST_VALUES = 500_000_000  # in one array: the encoded table, or the layers' outputs for a batch
MOST_LAYERS = 100
MOST_PARAMETERS = 10_000_000


def require_at_most(most: int, count: int, subject: str, unit: str, advice: str = "") -> None:
    if count > most:
        raise BadInput(
            f"{subject} has {count:,} {unit}, and the limit is {most:,}. {advice}".strip()
        )


def require_a_table_of(rows: int, columns: int, name: str) -> None:
    require_at_most(MOST_COLUMNS, columns, name, "columns")
    require_at_most(MOST_CELLS, rows * columns, name, "cells")


def require_a_network_of(sizes: Sequence[int], batch_size: int = 1) -> None:
    """The sizes of its layers, or of those that are known so far."""
    parameters = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    require_at_most(MOST_PARAMETERS, parameters, "The network", "parameters", "Lower model.hidden.")
    subject, advice = f"For a batch of {batch_size:,} rows, the network", "Lower train.batch_size."
    require_at_most(MOST_VALUES, batch_size * sum(sizes), subject, "values", advice)
