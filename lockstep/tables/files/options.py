"""What the user can say about how to read a file."""

from collections.abc import Collection
from typing import NamedTuple


class ReadOptions(NamedTuple):
    """The user's options for reading a file. Whatever is None is detected."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    skip: Collection[int] = ()
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Collection[str] = ()
