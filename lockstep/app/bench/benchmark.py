"""Timing one config's implementations and their baselines, one round at a time."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from lockstep.app.bench import sklearn_mlp
from lockstep.app.bench.caches import empty_cache, has_cache
from lockstep.app.bench.commands import CommandTimer
from lockstep.app.bench.timer import MLP_TARGET, Seconds, Timer
from lockstep.config.frameworks import explain_missing_framework
from lockstep.config.schema import Config
from lockstep.core.implementations import implementation_of
from lockstep.core.text import join_with_and
from lockstep.data.folds import Folds
from lockstep.results.storage.histories import load_history
from lockstep.training.job import Job
from lockstep.training.workers.pool import WorkerPool
from lockstep.verdict.overall import overall_verdict
from lockstep.verdict.trial import compare_trial
from lockstep.verdict.types import Verdict

TORCH_LOOP = "torch_impl.native.fit"


class Baseline(NamedTuple):
    """The way that a framework's users would train the job without Lockstep."""

    name: str
    target: str
    seconds: list[Seconds]  # by round


class Case:
    """The implementations' times and verdict, for a job's first trial or for all its trials."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.seconds: dict[str, list[Seconds]] = defaultdict(list)  # by implementation, by round
        self.warm_seconds: dict[str, list[Seconds]] = defaultdict(list)  # the same, from a cache
        self.command_seconds: dict[str, list[float]] = defaultdict(list)  # the same
        self.verdict: Verdict | None = None
        self.compare_seconds = 0.0

    def folder(self, root: Path, impl: str) -> Path:
        return root / str(len(self.job.trial_ids)) / impl

    def time(self, timer: Timer, impl: str, root: Path) -> None:
        """Time an implementation from an empty cache, and again from the cache that it leaves."""
        folder = self.folder(root, impl)
        with empty_cache():
            self.seconds[impl].append(timer.time_trainer(self.job, impl, folder))
            if has_cache(self.job.config.targets[impl]):
                self.warm_seconds[impl].append(timer.time_trainer(self.job, impl, folder / "warm"))

    def compare(self, root: Path, logs: Path) -> None:
        """Compute the verdict from the histories saved under `root`, and time the comparison."""
        targets, comparisons = self.job.config.targets, []
        with empty_cache(), closing(WorkerPool(logs)) as workers:
            for trial_id in self.job.trial_ids:
                trial, started = self.job.trial(trial_id), time.perf_counter()
                histories = {
                    impl: load_history(self.folder(root, impl) / trial_id.name) for impl in targets
                }
                comparisons.append(compare_trial(trial, histories, targets, workers))
                self.compare_seconds += time.perf_counter() - started
        self.verdict = overall_verdict(list(targets), comparisons)


class Benchmark:
    """One config's cases and baselines, with their times so far."""

    def __init__(self, config: Config, folds: Folds, timer: Timer) -> None:
        # With early stopping, each implementation and baseline would stop at a different epoch.
        train = config.train.model_copy(update={"patience": None, "target_loss": None})
        self.early_stopping_ignored = train != config.train
        self._command_config = config.model_copy(update={"train": train})
        train = train.model_copy(update={"keep": "last"})  # the baselines keep no best weights
        self.job = Job(config.model_copy(update={"train": train}), folds)
        self.timer = timer
        self.cases = [Case(self.job.with_first_trial_only())]
        if len(self.job.trial_ids) > 1:
            self.cases.append(Case(self.job))
        self.baselines: dict[str, Baseline] = {}
        self.why_no_baseline: dict[str, str] = {}
        for impl in config.impl:
            self._choose_baseline(impl)
        # A case of None is the baseline, which is timed between the cases that it is compared with.
        self.timings = [
            (impl, case)
            for impl in config.impl
            for case in (self.cases[0], None, *self.cases[1:])
            if case or impl in self.baselines
        ]

    def run_round(self, number: int, results: Path, on_timing: Callable[[], None]) -> None:
        """Take every timing once, and compute the verdicts if this is round 0."""
        with TemporaryDirectory(dir=results, prefix=".bench-") as temporary:
            # Odd rounds run in reverse, so that a machine that is slowing down favours no one.
            for impl, case in reversed(self.timings) if number % 2 else self.timings:
                if case:
                    case.time(self.timer, impl, Path(temporary))
                else:
                    _, target, seconds = self.baselines[impl]
                    seconds.append(self.timer.time_baseline(self.job, impl, target))
                on_timing()
            if number == 0:
                for case in self.cases:
                    case.compare(Path(temporary), self.timer.logs)

    def time_commands(self, timer: CommandTimer) -> None:
        """Time the whole command of each case and implementation once."""
        config = self._command_config
        for impl in config.impl:
            if len(self.cases) > 1 and config.split.kind != "cv":  # no command trains one fold
                one_seed = config.model_copy(update={"seeds": 1})
                self.cases[0].command_seconds[impl].append(timer.time(one_seed, impl))
            self.cases[-1].command_seconds[impl].append(timer.time(config, impl))

    def _choose_baseline(self, impl: str) -> None:
        """Record what an implementation is timed against, or why there is nothing."""
        trial, native = self.job.first_trial, self.job.config.impl[impl].native
        if impl == "scratch" and not trial.is_mlp:  # scikit-learn has no such network
            if explain_missing_framework(TORCH_LOOP):
                self.why_no_baseline[impl] = "it is PyTorch's loop, and PyTorch is not installed"
            else:
                self.baselines[impl] = Baseline("PyTorch's loop", TORCH_LOOP, [])
        elif impl == "scratch" and (missing := sklearn_mlp.unsupported(trial.spec, trial.schedule)):
            self.why_no_baseline[impl] = f"scikit-learn's MLP lacks {join_with_and(missing)}"
        elif impl == "scratch":
            name = "MLPClassifier" if trial.data.target.classes else "MLPRegressor"
            self.baselines[impl] = Baseline(name, MLP_TARGET, [])
        elif native:
            owner = implementation_of(native)
            self.baselines[impl] = Baseline((owner and owner.baseline) or native, native, [])
        else:
            self.why_no_baseline[impl] = f"impl.{impl}.native is not set"
