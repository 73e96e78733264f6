"""What a worker can be asked to do with its implementation."""

import pkgutil
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from lockstep.data.arrays import Data
from lockstep.training.history import History
from lockstep.training.loop import Training
from lockstep.training.monitor import Stopping
from lockstep.training.native import NativeTraining
from lockstep.training.stopwatch import Stopwatch
from lockstep.training.warm_up import warm_up
from lockstep_spec import Plan, Schedule, Spec, Trainer


class Host:
    def __init__(self, progress: Callable[[float], None]) -> None:
        self.progress = progress
        self.watch = Stopwatch()

    def start(self, target: str) -> None:
        """The target is a trainer's class, or a function for `fit_natively` or `fit_baseline`."""
        # Processor time, because the workers all import at once and so wait for each other.
        with self.watch("import", time.process_time):
            self.target = pkgutil.resolve_name(target)
        # Room for a job's trainer, and for its float64 twin if the comparison needs one.
        self.trainer_for: Callable[[Spec], Trainer] = lru_cache(maxsize=2)(self.target)

    def fit(
        self, spec: Spec, schedule: Schedule, data: Data, stopping: Stopping
    ) -> tuple[History, dict[str, float]]:
        """Train, and give the seconds spent on it. A worker's first job pays for the import."""
        watch, self.watch = self.watch, Stopwatch()
        plan = Plan(spec, schedule, data.train.x, data.train.y)
        with watch("compile"):
            trainer = self.trainer_for(spec)
            warm_up(trainer, plan)
        return Training(trainer, plan, data, stopping, watch).run(self.progress), watch.seconds

    def fit_natively(
        self, spec: Spec, schedule: Schedule, data: Data, stopping: Stopping
    ) -> tuple[History, dict[str, float]]:
        watch, self.watch = self.watch, Stopwatch()
        del watch.seconds["compile"]  # it can't be told from training inside a framework's loop
        plan = Plan(spec, schedule, data.train.x, data.train.y)
        training = NativeTraining(self.target, plan, data, stopping, watch)
        return training.run(self.progress), watch.seconds

    def fit_baseline(self, name: str, data: Data, seed: int) -> tuple[History, dict[str, float]]:
        watch, self.watch = self.watch, Stopwatch()
        del watch.seconds["compile"]
        return self.target(name, data, seed, watch), watch.seconds

    def trainer(self, spec: Spec, method: str, *arguments: Any) -> Any:
        return getattr(self.trainer_for(spec), method)(*arguments)
