"""What a worker can be asked to do with its implementation."""

import pkgutil
import time
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from lockstep.core.arrays import PreparedData
from lockstep.core.imports import fast_imports
from lockstep.training.history import History, StackIndex
from lockstep.training.loop import train, train_stack
from lockstep.training.monitor import MonitorSettings
from lockstep.training.native import NativeTraining
from lockstep.training.seed_view import SeedView
from lockstep.training.stopwatch import Stopwatch
from lockstep.training.warm_up import warm_up
from lockstep_spec import Plan, Schedule, Spec, Trainer
from lockstep_spec.stack import StackedPlan, can_stack

FitResult = tuple[
    list[History], dict[str, float]
]  # one for each seed, and the seconds for them all


class WorkerService:
    def __init__(self, progress: Callable[[float], None]) -> None:
        self.progress = progress
        self.stopwatch = Stopwatch()

    def start(self, target: str) -> bool:
        """The target is a trainer's class, or a function for `fit_natively`, `fit_baseline` or
        `call`. The answer is whether it trains stacks of seeds."""
        # Processor time, because the workers all import at once and so wait for each other.
        with self.stopwatch("import", time.process_time), fast_imports():
            self.target = pkgutil.resolve_name(target)
        # They stay compiled for the rest of a sweep. The pool replaces a worker that has too many.
        self.single: Callable[[Spec], Trainer] = cache(self.target)
        self.stack: Callable[..., Trainer] = lru_cache(maxsize=2)(self.target)
        return can_stack(self.target)

    def fit(
        self,
        spec: Spec,
        schedule: Schedule,
        seeds: list[int],
        data: PreparedData,
        monitoring: MonitorSettings,
    ) -> FitResult:
        """Several seeds go in one stack. A worker's first job pays for the import."""
        stopwatch, self.stopwatch = self.stopwatch, Stopwatch()
        plan = Plan(spec, schedule, data.train.x, data.train.y)
        with stopwatch("compile"):
            single = self.single(spec)
            warm_up(single, plan)
        rest = (data, monitoring, stopwatch, self.progress)
        if len(seeds) == 1:
            return [train(single, plan, *rest)], stopwatch.seconds
        with stopwatch("compile"):
            stack = self.stack(spec, stack=(len(seeds),))
            warm_up(SeedView(stack, single, StackIndex(0, len(seeds))), plan)
        return train_stack(stack, single, StackedPlan(plan, seeds), *rest), stopwatch.seconds

    def fit_natively(
        self, spec: Spec, schedule: Schedule, data: PreparedData, monitoring: MonitorSettings
    ) -> FitResult:
        stopwatch = self._watch_from_outside()
        plan = Plan(spec, schedule, data.train.x, data.train.y)
        training = NativeTraining(self.target, plan, data, monitoring, stopwatch)
        return [training.run(self.progress)], stopwatch.seconds

    def fit_baseline(self, *arguments: Any) -> FitResult:
        stopwatch = self._watch_from_outside()
        return [self.target(*arguments, stopwatch)], stopwatch.seconds

    def call(self, *arguments: Any) -> Any:
        return self.target(*arguments)

    def trainer(
        self, spec: Spec, stack_index: StackIndex | None, method: str, *arguments: Any
    ) -> Any:
        trainer = self.single(spec)
        if stack_index:
            trainer = SeedView(self.stack(spec, stack=(stack_index.seeds,)), trainer, stack_index)
        return getattr(trainer, method)(*arguments)

    def _watch_from_outside(self) -> Stopwatch:
        """Inside a library's own loop, compiling can't be told from training."""
        stopwatch, self.stopwatch = self.stopwatch, Stopwatch()
        del stopwatch.seconds["compile"], stopwatch.seconds["record"]
        return stopwatch
