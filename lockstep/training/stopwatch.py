"""Seconds spent, by phase."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TIMED_PHASES = ("import", "compile", "train", "predict", "record")


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(TIMED_PHASES, 0.0)

    @contextmanager
    def __call__(
        self, phase: str, clock: Callable[[], float] = time.perf_counter
    ) -> Iterator[None]:
        start = clock()
        yield
        self.seconds[phase] += clock() - start
