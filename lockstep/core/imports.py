"""Importing large libraries in less time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def fast_imports() -> Iterator[None]:
    """Pause the garbage collector during imports, and then exempt all objects from collection.

    Imports create millions of permanent objects, which it would scan repeatedly and again at exit.
    Cycles that exist by then are never freed, so use this only in Lockstep's own processes.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
