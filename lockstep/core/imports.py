"""Importing large libraries in less time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def fast_imports() -> Iterator[None]:
    """An import makes millions of objects that are there to stay. Python's garbage collector would
    search them for cycles again and again, and once more as the process ends.

    No cycle that exists by then is ever freed, so this is only for Lockstep's own processes.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
