"""Showing a run in MLflow while it trains."""

import time
from contextlib import suppress
from pathlib import Path
from threading import Timer
from typing import Self

from lockstep.reporting.tracker import Tracker
from lockstep.results.storage.live import PointsByTrial, save_points
from lockstep.training.history import MAX_CURVE_POINTS, CurvePoint
from lockstep.training.trial import TrialId

SECONDS_BETWEEN_UPDATES = 1.0  # a run that ends sooner is logged only once
RUNS_PER_UPDATE = 4  # If more train together, each is updated less often, since logging takes time.


class LiveRun:
    """A context in which a run trains. It saves the growing curves, and has them logged."""

    def __init__(self, folder: Path, tracker: Tracker, runs_in_group: int = 1) -> None:
        self.folder, self.tracker = folder, tracker
        self._interval = SECONDS_BETWEEN_UPDATES * max(1, runs_in_group / RUNS_PER_UPDATE)
        self._updated, self._is_shown = time.monotonic(), False
        self._timer = Timer(self._interval, self._show, [{}])  # for a silent baseline
        self.start_trials([])

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._timer.cancel()
        self._timer.join()
        if error and self._is_shown:
            self._save()

    def start_trials(self, trial_ids: list[TrialId]) -> None:
        """Follow these trials from now on. The earlier ones have their own files by now."""
        self._unsaved: PointsByTrial = {trial_id.name: [] for trial_id in trial_ids}
        self._counts = dict.fromkeys(self._unsaved, 0)
        self._are_new = True

    def add_points(self, by_trial: list[list[CurvePoint]]) -> None:
        """Add to each trial's curves. The longer they get, the fewer of their points are kept."""
        for (name, unsaved), points in zip(self._unsaved.items(), by_trial, strict=True):
            numbered = enumerate(points, self._counts[name])
            unsaved += [point for i, point in numbered if i % (1 + i // MAX_CURVE_POINTS) == 0]
            self._counts[name] += len(points)

    def update(self) -> None:
        """Have the run logged, if that is due. Call this only while training is paused."""
        if time.monotonic() - self._updated >= self._interval:
            self._save()
            started = time.monotonic()
            self.tracker.catch_up()
            # Where logging holds training up, give training at least four fifths of the time.
            self._updated = started + 5 * (time.monotonic() - started)

    def trial_saved(self) -> None:
        """Have a finished trial logged while the others of its stack are saved."""
        if self._is_shown:
            self.tracker.submit("log_job", self.folder.parent)

    def _save(self) -> None:
        self._show(self._unsaved, replace=self._are_new)
        self._unsaved, self._are_new = {name: [] for name in self._unsaved}, False

    def _show(self, points: PointsByTrial, replace: bool = False) -> None:
        self._is_shown = True
        with suppress(OSError):  # a full disk must not stop training, whose space is reserved
            save_points(self.folder, points, replace)
        self.tracker.submit("log_job", self.folder.parent)
