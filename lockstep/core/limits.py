"""Size limits for tables and networks. Each is checked before the memory is allocated."""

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
