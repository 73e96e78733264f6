"""Where in the user's code something happened."""

import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

FILES: list[Path] = []  # the one that is checked, in the process that runs it


def place_among(frames: Iterable[traceback.FrameSummary]) -> str | None:
    """The innermost that is in the user's file, or in a module beside it."""
    own = [each for each in frames if Path(each.filename).parent in (f.parent for f in FILES)]
    return f"{Path(own[-1].filename).name}, line {own[-1].lineno}: {own[-1].line}" if own else None


def place_of(error: BaseException) -> str | None:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{Path(error.filename).name}, line {error.lineno}"
    return place_among(traceback.extract_tb(error.__traceback__))


def defined_at(function: Callable[..., Any]) -> str:
    if code := getattr(function, "__code__", None):
        return f"{Path(code.co_filename).name}, line {code.co_firstlineno}"
    return FILES[0].name
