"""The methods that the parent can call in a worker process."""

import pkgutil
import time
from collections.abc import Callable, Collection
from functools import cache, lru_cache
from typing import Any

from lockstep.core.arrays import PreparedData
from lockstep.core.imports import fast_imports
from lockstep.training.history import History, StackIndex
from lockstep.training.loop import train, train_stack
from lockstep.training.monitor import Monitor, MonitorSettings
from lockstep.training.native import NativeTraining
from lockstep.training.progress import ProgressSender, TrainingUpdate
from lockstep.training.seed_view import SeedView
from lockstep.training.stopwatch import Stopwatch
from lockstep.training.warm_up import warm_up
from lockstep_spec import Plan, Schedule, Spec, Trainer
from lockstep_spec.stack import StackedPlan, Stacking

FitResult = tuple[list[History], dict[str, float]]  # a history per seed, and total seconds by phase


class WorkerService:
    """The worker's side of a `Worker`. It holds one implementation and its compiled trainers."""

    def __init__(self, send_update: Callable[[TrainingUpdate], None]) -> None:
        self.send_update = send_update
        self.stopwatch = Stopwatch()

    def start(self, target: str) -> Stacking | None:
        """Import the target, and return which stacks it can train, if any. The target is a
        trainer class, or a function for `fit_natively`, `fit_baseline` or `call`."""
        # CPU time, because the workers all import at once and so wait for each other.
        with self.stopwatch("import", time.process_time), fast_imports():
            self.target = pkgutil.resolve_name(target)
        # Cached trainers stay compiled through a sweep. The pool replaces a worker with too many.
        self._warmed_up: set[tuple[Spec, int, int]] = set()  # with the batch size and the rows
        self.single: Callable[[Spec], Trainer] = cache(self.target)
        self.stack: Callable[..., Trainer] = lru_cache(maxsize=2)(self.target)
        return Stacking.of(self.target)

    def fit(
        self,
        spec: Spec,
        schedules: list[Schedule],
        data: PreparedData,
        monitoring: MonitorSettings,
        finished: Collection[int] = (),
    ) -> FitResult:
        """Train one seed, or several in one stack. The first job's times include the import.

        The schedules differ only in seed and rate. The `finished` positions get no history.
        """
        stopwatch, self.stopwatch = self.stopwatch, Stopwatch()
        plan = Plan(spec, schedules[0], data.train.x, data.train.y)
        with stopwatch("compile"):
            single = self.single(spec)
            if (shapes := (spec, plan.batch_size, len(plan.x))) not in self._warmed_up:
                warm_up(single, plan)
                self._warmed_up.add(shapes)
        progress = ProgressSender(self.send_update)
        if len(schedules) == 1:
            history = train(single, plan, data, monitoring, stopwatch, progress)
            return [history], stopwatch.seconds
        seeds, rates = [each.seed for each in schedules], [each.rate for each in schedules]
        stacked = StackedPlan(plan, seeds, rates)
        with stopwatch("compile"):
            stack = self.stack(spec, stack=(len(seeds),))
            warm_up(SeedView(stack, single, StackIndex(0, len(seeds), stacked.rates_differ)), plan)
        monitors = {
            position: Monitor(own_plan, data, monitoring, stopwatch)
            for position, own_plan in enumerate(stacked.plans)
            if position not in finished
        }
        return train_stack(stack, single, stacked, monitors, progress), stopwatch.seconds

    def fit_natively(
        self, spec: Spec, schedule: Schedule, data: PreparedData, monitoring: MonitorSettings
    ) -> FitResult:
        """Train one seed with the framework's own loop, for `mode=native`."""
        stopwatch = self._library_stopwatch()
        plan = Plan(spec, schedule, data.train.x, data.train.y)
        monitor = Monitor(plan, data, monitoring, stopwatch)
        training = NativeTraining(monitor, ProgressSender(self.send_update))
        return [training.run(self.target)], stopwatch.seconds

    def fit_baseline(self, *arguments: Any) -> FitResult:
        stopwatch = self._library_stopwatch()
        return [self.target(*arguments, stopwatch)], stopwatch.seconds

    def call(self, *arguments: Any) -> Any:
        return self.target(*arguments)

    def call_trainer(
        self, spec: Spec, stack_index: StackIndex | None, method: str, *arguments: Any
    ) -> Any:
        """Call a method of the trainer for this spec, within a stack if there is an index."""
        trainer = self.single(spec)
        if stack_index:
            trainer = SeedView(self.stack(spec, stack=(stack_index.seeds,)), trainer, stack_index)
        return getattr(trainer, method)(*arguments)

    def _library_stopwatch(self) -> Stopwatch:
        """Return the stopwatch for a library's own loop, where compiling counts as training."""
        stopwatch, self.stopwatch = self.stopwatch, Stopwatch()
        del stopwatch.seconds["compile"], stopwatch.seconds["record"]
        return stopwatch
