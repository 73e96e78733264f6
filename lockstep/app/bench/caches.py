"""Keeping the code that earlier commands compiled out of a timing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lockstep.core.implementations import implementation_of, implementations


def has_cache(target: str) -> bool:
    """Return whether a trainer keeps its compiled code for later commands."""
    implementation = implementation_of(target)
    return bool(implementation and implementation.cache_variable)


@contextmanager
def empty_cache() -> Iterator[Path]:
    """Give the processes that start in the block a new folder for compiled code, and yield it."""
    variables = [name for each in implementations().values() if (name := each.cache_variable)]
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    with TemporaryDirectory(prefix="lockstep-bench-") as folder:
        os.environ.update(dict.fromkeys(variables, folder))
        try:
            yield Path(folder)
        finally:
            for name in variables:
                del os.environ[name]
            os.environ.update(previous)


def clear(cache: Path) -> None:
    shutil.rmtree(cache)
    cache.mkdir()
