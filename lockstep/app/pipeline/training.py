"""Training one implementation on a job, or reusing a run that already did."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from filelock import FileLock

from lockstep.config.overrides import baseline_overrides
from lockstep.core.progress import progress_bar
from lockstep.core.source_hash import source_sha256
from lockstep.core.text import join_truncated
from lockstep.errors import WorkerFailed, warn
from lockstep.results.run import Run, RunMetadata, library_versions
from lockstep.results.storage.commands import CommandRecord
from lockstep.results.storage.disk_reserve import reserve_disk_space, save_or_rescue
from lockstep.results.storage.runs import (
    begin_run,
    delete_damaged_trials,
    fail_run,
    list_runs,
    load_run,
)
from lockstep.results.storage.trials import save_average, save_trial
from lockstep.results.storage.unlogged import mark_unlogged
from lockstep.training.job import Job
from lockstep.training.trial import Trial, TrialId
from lockstep.training.workers.memory import PeakMemory
from lockstep.training.workers.pool import WorkerPool
from lockstep.training.workers.worker import Worker

BASELINE_TARGET = "lockstep.training.baselines.fit"


@dataclass
class JobRunner:
    """Trains the runs of one job and saves them in the results folder."""

    job: Job
    overrides: list[str]
    command: CommandRecord
    resume: bool  # whether runs of earlier commands are reused
    workers: WorkerPool
    position: str  # such as " (2 of 6)", for the progress bars of a sweep

    def metadata(self, impl: str, target: str) -> RunMetadata:
        """Return the metadata of a run that starts now."""
        config, folds = self.job.config, self.job.folds
        settings, overrides = config.settings(), self.overrides
        if target == BASELINE_TARGET:
            settings, overrides = config.baseline_settings(), baseline_overrides(overrides)
        return RunMetadata(
            impl=impl,
            target=target,
            source_sha256=source_sha256(target),
            job=self.job.key(settings),
            command=self.command.name,
            settings=settings,
            overrides=overrides,
            trial_ids=self.job.trial_ids,
            data_sha256=folds.examples.sha256,
            split_sha256=folds.sha256,
            versions=library_versions(),
            started=time.time(),
        )

    def find_reusable_run(self, metadata: RunMetadata) -> Run | None:
        """Return an equivalent run that has finished, or else an interrupted one to resume."""
        usable = [
            run
            for run in list_runs(self.command.results / "runs" / metadata.job, metadata.impl)
            if run.metadata.same_job_and_code(metadata) and not run.error
            if self.resume or run.metadata.command == metadata.command
        ]
        return max(usable, key=lambda run: run.finished, default=None)

    def worker(self, impl: str, target: str) -> Worker:
        """Return the worker process, starting it if necessary. The baselines share one."""
        name = "sklearn" if target == BASELINE_TARGET else impl
        return self.workers.get(name, target, self.job.config.threads)

    def run(self, impl: str, target: str) -> tuple[Run, bool]:
        """Return the finished or failed run, and whether anything had to be trained."""
        folder = self.command.results / "runs" / self.metadata(impl, target).job
        lock = FileLock(folder / f".{impl}.lock")  # so two sweeps that share a job train it once
        with progress_bar(f"Training {impl}{self.position}") as progress, lock:
            metadata = self.metadata(impl, target)
            run = self.find_reusable_run(metadata) or begin_run(folder, metadata)
            if damaged := delete_damaged_trials(run):
                trials = f"{join_truncated(damaged)} of {run.folder}"
                warn(f"Redoing {trials}, because files are damaged or missing.")
                run = load_run(run.folder)
            mark_unlogged(run.folder)  # an earlier run may have been logged to another store
            if run.finished:
                return run, False
            try:
                self._train_missing(run, progress)
            except WorkerFailed as error:
                fail_run(run, str(error))
        return load_run(run.folder), True

    def _train_missing(self, run: Run, progress: Callable[[float], None]) -> None:
        """Train the trials that the run lacks, and average the seeds of each split."""
        done, trial_ids = {result.trial_id for result in run.results}, self.job.trial_ids

        def report(new: set[TrialId], share: float) -> None:
            progress((len(done) + share * len(new)) / len(trial_ids))

        for fold, seeds in self.job.trials_by_fold.items():
            if not done.issuperset(seeds):
                worker = self.worker(run.impl, run.metadata.target)
                for group in worker.trial_groups(self.job, fold):
                    if new := set(group) - done:
                        trials = [self.job.trial(trial_id) for trial_id in group]
                        self._train(run, trials, new, partial(report, new))
                        done |= new
            if len(seeds) > 1 and not (average := run.folder / seeds[0].average_name).exists():
                folders = [run.folder / trial_id.name for trial_id in seeds]
                save_average(average, self.job.trial(seeds[0]), folders)

    def _train(
        self, run: Run, trials: list[Trial], new: set[TrialId], progress: Callable[[float], None]
    ) -> None:
        """Train the trials together and save the new ones, each with an equal share of the time."""
        worker = self.worker(run.impl, run.metadata.target)
        self.workers.wait_until_ready()  # so that no import competes with the timed training
        with reserve_disk_space(run.folder, trials), PeakMemory(worker.process.pid) as memory:
            if worker.target == BASELINE_TARGET:
                [trial] = trials
                fit = worker.call("fit_baseline", run.impl, trial.data, trial.schedule.seed)
            else:
                fit = worker.fit(trials, progress)
        histories, seconds = fit
        cost = {f"time_{phase}_s": spent / len(trials) for phase, spent in seconds.items()}
        cost |= {"peak_memory_mb": memory.megabytes, "seeds_in_stack": len(trials)}
        save = partial(save_trial, cost=cost, trainer=run.metadata.target)
        saves = {
            trial.trial_id.name: partial(save, trial=trial, history=history)
            for trial, history in zip(trials, histories, strict=True)
            if trial.trial_id in new
        }
        save_or_rescue(run.folder, saves)
