"""One config's timings, round after round."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from lockstep.app.bench import sklearn_mlp
from lockstep.app.bench.timer import MLP, Seconds, Timer
from lockstep.config.schema import Config
from lockstep.core.text import join_with_and
from lockstep.data.folds import Folds
from lockstep.results.storage.histories import load_history
from lockstep.training.job import Job
from lockstep.training.workers.pool import WorkerPool
from lockstep.verdict.overall import overall_verdict
from lockstep.verdict.trial import compare_trial
from lockstep.verdict.types import Verdict

BASELINE_NAMES = {"keras_impl.native.fit": "model.fit", "torch_impl.native.fit": "DataLoader loop"}


class Baseline(NamedTuple):
    """How an implementation's users would otherwise train the job."""

    name: str
    target: str


class Case:
    """The tuned paths on some trials of the job."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.seconds: dict[str, list[Seconds]] = defaultdict(list)  # by implementation, by round
        self.verdict: Verdict | None = None
        self.comparing = 0.0  # seconds that the verdict took


class Benchmark:
    def __init__(self, config: Config, folds: Folds, timer: Timer) -> None:
        # Each way would stop early at an epoch of its own.
        train = config.train.model_copy(update={"patience": None, "target_loss": None})
        self.stops_early = train != config.train
        train = train.model_copy(update={"keep": "last"})  # the usual ways keep no best weights
        self.job = Job(config.model_copy(update={"train": train}), folds)
        self.timer = timer
        self.heats = [Case(self.job.first_alone())]
        if len(self.job.trial_ids) > 1:
            self.heats.append(Case(self.job))
        self.usual: dict[str, Baseline] = {}
        self.no_usual: dict[str, str] = {}  # why not
        self.usual_seconds: dict[str, list[Seconds]] = defaultdict(list)
        for impl in config.impl:
            self._find_usual(impl)

    def round(self, number: int, results: Path, tick: Callable[[], None]) -> None:
        """Time everything once. Every other round goes backwards, so that a machine which is
        slowing down favours nobody."""
        with TemporaryDirectory(dir=results, prefix=".bench-") as temporary:
            for take in self.timings(Path(temporary))[:: -1 if number % 2 else 1]:
                take()
                tick()
            if number == 0:
                for heat in self.heats:
                    self._compare(heat, Path(temporary))

    def timings(self, folder: Path) -> list[Callable[[], None]]:
        """Each usual way stands next to what it is compared with."""

        def tuned(heat: Case, impl: str) -> None:
            heat.seconds[impl].append(self.timer.tuned(heat.job, impl, _place(folder, heat, impl)))

        def usual(impl: str) -> None:
            seconds = self.timer.usual(self.job, impl, self.usual[impl].target)
            self.usual_seconds[impl].append(seconds)

        timings: list[Callable[[], None]] = []
        for impl in self.job.config.impl:
            timings += [partial(tuned, self.heats[0], impl)]
            timings += [partial(usual, impl)] if impl in self.usual else []
            timings += [partial(tuned, heat, impl) for heat in self.heats[1:]]
        return timings

    def _compare(self, heat: Case, folder: Path) -> None:
        job, targets, trials = heat.job, self.job.config.targets, []
        with closing(WorkerPool(self.timer.logs)) as workers:
            for trial_id in job.trial_ids:
                trial, started = job.trial(trial_id), time.perf_counter()
                histories = {
                    impl: load_history(_place(folder, heat, impl) / trial_id.name)
                    for impl in targets
                }
                trials.append(compare_trial(trial, histories, targets, workers))
                heat.comparing += time.perf_counter() - started
        heat.verdict = overall_verdict(list(targets), trials)

    def _find_usual(self, impl: str) -> None:
        trial, native = self.job.first, self.job.config.impl[impl].native
        if impl == "scratch" and (lacking := sklearn_mlp.lacking(trial.spec, trial.schedule)):
            self.no_usual[impl] = f"scikit-learn's MLP lacks {join_with_and(lacking)}"
        elif impl == "scratch":
            name = "MLPClassifier" if trial.data.target.classes else "MLPRegressor"
            self.usual[impl] = Baseline(name, MLP)
        elif native:
            self.usual[impl] = Baseline(BASELINE_NAMES.get(native, native), native)
        else:
            self.no_usual[impl] = f"there is no impl.{impl}.native"


def _place(folder: Path, heat: Case, impl: str) -> Path:
    return folder / str(len(heat.job.trial_ids)) / impl
