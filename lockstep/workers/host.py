"""What a worker can be asked to do with its implementation."""

import pkgutil
import time
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from lockstep.data.arrays import Data
from lockstep.quick import quick_imports
from lockstep.training.history import History, Seat
from lockstep.training.loop import train, train_stack
from lockstep.training.monitor import Stopping
from lockstep.training.native import NativeTraining
from lockstep.training.seated import Seated
from lockstep.training.stopwatch import Stopwatch
from lockstep.training.warm_up import warm_up
from lockstep_spec import Plan, Schedule, Spec, Trainer
from lockstep_spec.stack import StackedPlan, can_stack

Fit = tuple[list[History], dict[str, float]]  # one for each seed, and the seconds for them all


class Host:
    def __init__(self, progress: Callable[[float], None]) -> None:
        self.progress = progress
        self.watch = Stopwatch()

    def start(self, target: str) -> bool:
        """The target is a trainer's class, or a function for `fit_natively`, `fit_baseline` or
        `call`. The answer is whether it trains stacks of seeds."""
        # Processor time, because the workers all import at once and so wait for each other.
        with self.watch("import", time.process_time), quick_imports():
            self.target = pkgutil.resolve_name(target)
        # They stay compiled for the rest of a sweep. The pool replaces a worker that has too many.
        self.single: Callable[[Spec], Trainer] = cache(self.target)
        self.stack: Callable[..., Trainer] = lru_cache(maxsize=2)(self.target)
        return can_stack(self.target)

    def fit(
        self, spec: Spec, schedule: Schedule, seeds: list[int], data: Data, stopping: Stopping
    ) -> Fit:
        """Several seeds go in one stack. A worker's first job pays for the import."""
        watch, self.watch = self.watch, Stopwatch()
        plan = Plan(spec, schedule, data.train.x, data.train.y)
        with watch("compile"):
            single = self.single(spec)
            warm_up(single, plan)
        rest = (data, stopping, watch, self.progress)
        if len(seeds) == 1:
            return [train(single, plan, *rest)], watch.seconds
        with watch("compile"):
            stack = self.stack(spec, stack=(len(seeds),))
            warm_up(Seated(stack, single, Seat(0, len(seeds))), plan)
        return train_stack(stack, single, StackedPlan(plan, seeds), *rest), watch.seconds

    def fit_natively(self, spec: Spec, schedule: Schedule, data: Data, stopping: Stopping) -> Fit:
        watch = self._watch_from_outside()
        plan = Plan(spec, schedule, data.train.x, data.train.y)
        training = NativeTraining(self.target, plan, data, stopping, watch)
        return [training.run(self.progress)], watch.seconds

    def fit_baseline(self, *arguments: Any) -> Fit:
        watch = self._watch_from_outside()
        return [self.target(*arguments, watch)], watch.seconds

    def call(self, *arguments: Any) -> Any:
        return self.target(*arguments)

    def trainer(self, spec: Spec, seat: Seat | None, method: str, *arguments: Any) -> Any:
        trainer = self.single(spec)
        if seat:
            trainer = Seated(self.stack(spec, stack=(seat.seeds,)), trainer, seat)
        return getattr(trainer, method)(*arguments)

    def _watch_from_outside(self) -> Stopwatch:
        """Inside a library's own loop, compiling can't be told from training."""
        watch, self.watch = self.watch, Stopwatch()
        del watch.seconds["compile"], watch.seconds["record"]
        return watch
