"""Size limits for tables and networks. Each is checked before the memory is allocated."""

from collections.abc import Sequence
from itertools import pairwise

from lockstep.errors import BadInput

MAX_BYTES = 10**9  # of a file, and of a workbook once it is unpacked
MAX_COLUMNS = 25_000
MAX_CELLS = 200_000_000
MAX_CATEGORIES = 100  # in a column. Any more are pooled as rare, which is not an error
MAX_CLASSES = 1000
MAX_VALUES = 500_000_000  # in one array: the encoded table, or the layers' outputs for a batch
MAX_LAYERS = 100
MAX_PARAMETERS = 10_000_000


class TooLarge(BadInput):
    """A table or a network is past one of the limits."""


def check_limit(limit: int, count: int, subject: str, unit: str, advice: str = "") -> None:
    """Raise `TooLarge` if `count` is above `limit`. The other arguments make up the message."""
    if count > limit:
        message = f"{subject} has {count:,} {unit}, and the limit is {limit:,}. {advice}"
        raise TooLarge(message.strip())


def check_running_total(limit: int, count: int, subject: str, unit: str) -> None:
    """Raise `TooLarge` if a count that is not finished yet is already above `limit`."""
    if count > limit:
        raise TooLarge(f"{subject} has more {unit} than the limit of {limit:,}.")


def check_table_size(rows: int, columns: int, name: str) -> None:
    check_limit(MAX_COLUMNS, columns, name, "columns")
    check_limit(MAX_CELLS, rows * columns, name, "cells")


def check_network_size(sizes: Sequence[int], batch_size: int = 1) -> None:
    """Raise `BadInput` if layers of these sizes are too large. Pass those that are known so far."""
    parameters = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    check_limit(MAX_PARAMETERS, parameters, "The network", "parameters", "Lower model.hidden.")
    subject, advice = f"For a batch of {batch_size:,} rows, the network", "Lower train.batch_size."
    check_limit(MAX_VALUES, batch_size * sum(sizes), subject, "values", advice)
