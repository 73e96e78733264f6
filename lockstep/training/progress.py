"""What a worker tells its parent while it trains."""

import time
from collections.abc import Callable
from typing import NamedTuple

from lockstep.training.history import CurvePoint
from lockstep.training.monitor import Monitor

SECONDS_BETWEEN_UPDATES = 0.2

# A training loop calls this between its blocks, with the fraction that is done, the latest loss,
# and the monitor of each seed.
ProgressReport = Callable[[float, float, list[Monitor]], None]


class TrainingUpdate(NamedTuple):
    fraction: float  # of the steps
    loss: float  # the mean of the latest steps
    new_points: list[list[CurvePoint]]  # of each seed's curves, since the previous update


class ProgressSender:
    """A `ProgressReport` for one `fit`, which sends an update a few times a second."""

    def __init__(self, send: Callable[[TrainingUpdate], None]) -> None:
        self._send, self._sent_at = send, time.monotonic()
        self._points_sent: dict[Monitor, int] = {}

    def __call__(self, fraction: float, loss: float, monitors: list[Monitor]) -> None:
        if time.monotonic() - self._sent_at >= SECONDS_BETWEEN_UPDATES:
            new_points = [m.points[self._points_sent.get(m, 0) :] for m in monitors]
            self._points_sent = {monitor: len(monitor.points) for monitor in monitors}
            self._send(TrainingUpdate(fraction, loss, new_points))
            self._sent_at = time.monotonic()
