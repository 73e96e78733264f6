"""Measuring a worker's peak memory during one job.

The operating system's peak covers the whole life of a process, and a worker runs many jobs. So the
parent samples the memory, which also keeps the cost of measuring out of the worker's timings.
"""

from contextlib import suppress
from threading import Event, Thread
from typing import Self

import psutil

SECONDS_BETWEEN_SAMPLES = 0.02


class PeakMemory:
    """A context manager that records a process's peak resident memory in `megabytes`."""

    def __init__(self, pid: int) -> None:
        self.megabytes = 0.0
        self._pid = pid
        self._done = Event()
        self._sampler = Thread(target=self._sample, daemon=True)

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()

    def _sample(self) -> None:
        with suppress(psutil.Error):  # the worker died, which its caller reports
            process = psutil.Process(self._pid)
            # A virtual environment's python.exe is a launcher, with the interpreter as its child.
            processes = [process, *process.children()]
            done = False
            while not done:
                done = self._done.wait(SECONDS_BETWEEN_SAMPLES)
                resident = sum(p.memory_info().rss for p in processes)
                self.megabytes = max(self.megabytes, resident / 2**20)
