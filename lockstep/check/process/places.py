"""Finding the line of the user's code at which something happened."""

import linecache
import sys
import traceback
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

_checked_file: Path | None = None


def set_checked_file(file: Path) -> None:
    """Count the lines of this file, and of the modules in its folder, as the user's code."""
    global _checked_file
    _checked_file = file
    _is_users_file.cache_clear()
    linecache.clearcache()


def current_place(frame: FrameType | None = None) -> str | None:
    """Return the innermost line of the user's code on the stack that ends at `frame`, or here."""
    return _first_own_line(traceback.walk_stack(frame or sys._getframe()))


def place_of(error: BaseException) -> str | None:
    """Return the innermost line of the user's code that an exception passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{Path(error.filename).name}, line {error.lineno}"
    return _first_own_line(reversed(list(traceback.walk_tb(error.__traceback__))))


def place_in(frames: Iterable[tuple[CodeType, int]]) -> str | None:
    """Return the first line of the user's code among frames with their instructions' offsets."""
    for code, offset in frames:
        if _is_users_file(code.co_filename):
            number = next(line for _, end, line in code.co_lines() if offset < end)
            return _line(code.co_filename, number or code.co_firstlineno)
    return None


def defined_at(function: Callable[..., Any]) -> str:
    if code := getattr(function, "__code__", None):
        return f"{Path(code.co_filename).name}, line {code.co_firstlineno}"
    return _checked_file.name if _checked_file else ""


def _first_own_line(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    for frame, number in frames:
        if _is_users_file(file := frame.f_code.co_filename):
            return _line(file, number)
    return None


def _line(file: str, number: int) -> str:
    return f"{Path(file).name}, line {number}: {linecache.getline(file, number).strip()}"


@cache
def _is_users_file(name: str) -> bool:
    """A virtual environment, or Lockstep itself, may lie inside the user's folder."""
    file = Path(name)
    if _checked_file is None or not file.is_relative_to(_checked_file.parent):
        return False
    libraries = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2])
    return file.parent == _checked_file.parent or not any(map(file.is_relative_to, libraries))
