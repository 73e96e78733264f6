"""Timing the phases of a run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopwatch:
    """Adds the time spent inside `with stopwatch(phase):` to `seconds[phase]`."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("import", "compile", "train", "predict", "record"), 0.0)

    @contextmanager
    def __call__(
        self, phase: str, clock: Callable[[], float] = time.perf_counter
    ) -> Iterator[None]:
        start = clock()
        yield
        self.seconds[phase] += clock() - start
