"""Showing a run in MLflow while it trains."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from threading import Timer
from typing import Self

from lockstep.reporting.tracker import Tracker
from lockstep.results.storage.live import append_points, mark_live
from lockstep.training.history import MAX_CURVE_POINTS, CurvePoint
from lockstep.training.trial import TrialId

SECONDS_BETWEEN_UPDATES = 1.0  # a run that ends sooner is logged only once


class LiveRun:
    """A context in which a run trains. It saves the growing curves, and has them logged."""

    def __init__(self, folder: Path, tracker: Tracker) -> None:
        self.folder, self.tracker = folder, tracker
        self._unsaved: dict[TrialId, list[CurvePoint]] = defaultdict(list)
        self._counts: Counter[TrialId] = Counter()
        self._updated = time.monotonic()
        self._is_shown = False
        self._timer = Timer(SECONDS_BETWEEN_UPDATES, self._show)  # a baseline reports no progress

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._is_shown:
            self._save()

    def add_points(self, trial_id: TrialId, points: list[CurvePoint]) -> None:
        """Add to a trial's curves. The longer they get, the fewer of their points are kept."""
        unsaved = self._unsaved[trial_id]
        for index, point in enumerate(points, self._counts[trial_id]):
            if index % (1 + index // MAX_CURVE_POINTS) == 0:
                unsaved.append(point)
        self._counts[trial_id] += len(points)

    def update(self) -> None:
        """Have the run logged, if that is due. Call this only while training is paused."""
        if time.monotonic() - self._updated >= SECONDS_BETWEEN_UPDATES:
            self._save()
            started = time.monotonic()
            self.tracker.catch_up()
            # Where logging holds training up, give training at least four fifths of the time.
            self._updated = started + 5 * (time.monotonic() - started)

    def _save(self) -> None:
        with suppress(OSError):  # a full disk must not stop training, whose space is reserved
            mark_live(self.folder)
            while self._unsaved:
                append_points(self.folder, *self._unsaved.popitem())
        self._show()

    def _show(self) -> None:
        self._is_shown = True
        with suppress(OSError):
            mark_live(self.folder)
        self.tracker.submit("log_job", self.folder.parent)
