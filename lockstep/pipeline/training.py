"""Getting one implementation's run of a job: by training, or by finding it done."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock

from lockstep.config.overrides import for_baselines
from lockstep.errors import WorkerFailed, some_of, warn
from lockstep.report.progress import progress_bar
from lockstep.runs.code import source_sha256
from lockstep.runs.job import Job
from lockstep.runs.run import Attempt, Run, versions
from lockstep.runs.trial import Place, Trial
from lockstep.storage.commands import CommandRecord
from lockstep.storage.room import reserved_room, save_or_rescue
from lockstep.storage.runs import begin_run, drop_damaged, fail_run, load_run, runs_in
from lockstep.storage.trials import save_average, save_trial
from lockstep.storage.unlogged import mark_unlogged
from lockstep.workers.memory import PeakMemory
from lockstep.workers.pool import Workers
from lockstep.workers.worker import Worker

BASELINES = "lockstep.baselines.fit"


@dataclass
class Runner:
    job: Job
    overrides: list[str]
    command: CommandRecord
    resume: bool  # whether the work of earlier commands counts
    workers: Workers
    position: str  # in a sweep, for the progress bar

    def attempt(self, impl: str, target: str) -> Attempt:
        config, folds = self.job.config, self.job.folds
        settings, overrides = config.settings(), self.overrides
        if target == BASELINES:
            settings, overrides = config.baseline_settings(), for_baselines(overrides)
        return Attempt(
            impl=impl,
            target=target,
            source_sha256=source_sha256(target),
            job=self.job.key(settings),
            command=self.command.name,
            settings=settings,
            overrides=overrides,
            places=self.job.places,
            data_sha256=folds.examples.sha256,
            split_sha256=folds.sha256,
            versions=versions(),
            started=time.time(),
        )

    def folder(self, attempt: Attempt) -> Path:
        return self.command.results / "runs" / attempt.job

    def earlier(self, attempt: Attempt) -> Run | None:
        """The run that would do instead: a finished one, or else one that was cut short."""
        usable = [
            run
            for run in runs_in(self.folder(attempt), attempt.impl)
            if run.attempt.is_like(attempt) and not run.error
            if self.resume or run.attempt.command == attempt.command
        ]
        return max(usable, key=lambda run: run.finished, default=None)

    def worker(self, impl: str, target: str) -> Worker:
        name = "sklearn" if target == BASELINES else impl
        return self.workers.get(name, target, self.job.config.threads)

    def run(self, impl: str, target: str) -> tuple[Run, bool]:
        """The run, finished or failed, and whether it took any training."""
        folder = self.folder(self.attempt(impl, target))
        lock = FileLock(folder / f".{impl}.lock")  # two sweeps that meet at a job train it once
        with progress_bar(f"Training {impl}{self.position}") as progress, lock:
            attempt = self.attempt(impl, target)
            run = self.earlier(attempt) or begin_run(folder, attempt)
            if damaged := drop_damaged(run):
                warn(f"Redoing {some_of(damaged)} of {run.folder}: files are damaged or missing.")
                run = load_run(run.folder)
            mark_unlogged(run.folder)  # an earlier run may have gone to another store
            if run.finished:
                return run, False
            try:
                self._finish(run, progress)
            except WorkerFailed as error:
                fail_run(run, str(error))
        return load_run(run.folder), True

    def _finish(self, run: Run, progress: Callable[[float], None]) -> None:
        done, places = {result.place for result in run.results}, self.job.places

        def within(new: set[Place], share: float) -> None:
            progress((len(done) + share * len(new)) / len(places))

        for fold, seeds in self.job.splits.items():
            if not done.issuperset(seeds):
                for group in self.worker(run.impl, run.attempt.target).groups(self.job, fold):
                    if new := set(group) - done:
                        self._train(run, [*map(self.job.trial, group)], new, partial(within, new))
                        done |= new
            if seeds[1:] and not (average := run.folder / seeds[0].average_name).exists():
                trials = [run.folder / place.name for place in seeds]
                save_average(average, self.job.trial(seeds[0]), trials)

    def _train(
        self, run: Run, trials: list[Trial], new: set[Place], progress: Callable[[float], None]
    ) -> None:
        """Train them at once, and save the new ones. Each is given an equal share of the time."""
        worker = self.worker(run.impl, run.attempt.target)
        self.workers.wait_until_ready()  # so that no import competes with the timed training
        with reserved_room(run.folder, trials), PeakMemory(worker.process.pid) as memory:
            if worker.target == BASELINES:
                [trial] = trials
                fit = worker.call("fit_baseline", run.impl, trial.data, trial.schedule.seed)
            else:
                fit = worker.fit(trials, progress)
        histories, seconds = fit
        cost = {f"time_{phase}_s": spent / len(trials) for phase, spent in seconds.items()}
        cost |= {"peak_memory_mb": memory.megabytes, "seeds_in_stack": len(trials)}
        save = partial(save_trial, cost=cost, trainer=run.attempt.target)
        saves = {
            trial.place.name: partial(save, trial=trial, history=history)
            for trial, history in zip(trials, histories, strict=True)
            if trial.place in new
        }
        save_or_rescue(run.folder, saves)
