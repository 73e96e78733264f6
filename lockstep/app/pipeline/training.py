"""Training one implementation on a job, or reusing a run that already did."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from filelock import BaseFileLock

from lockstep.app.pipeline.fitting import BASELINE_TARGET, GroupTraining
from lockstep.app.pipeline.stacking import PlannedJob, RunKey, SweepStacks, stack_partners
from lockstep.config.overrides import baseline_overrides
from lockstep.core.progress import SetProgress, progress_bar
from lockstep.core.source_hash import source_sha256
from lockstep.core.text import join_truncated
from lockstep.errors import WorkerFailed, warn
from lockstep.reporting.tracker import Tracker
from lockstep.results.run import Run, RunMetadata, library_versions
from lockstep.results.storage.commands import CommandRecord
from lockstep.results.storage.labels import Labels, relabel
from lockstep.results.storage.live import clear_live
from lockstep.results.storage.locks import training_lock
from lockstep.results.storage.runs import (
    begin_run,
    delete_damaged_trials,
    fail_run,
    list_runs,
    load_run,
)
from lockstep.training.job import Job
from lockstep.training.workers.pool import WorkerPool
from lockstep.training.workers.worker import Worker


@dataclass
class JobRunner:
    """Trains the runs of one job and saves them in the results folder."""

    job: Job
    number: int  # within its command, from 0
    overrides: list[str]
    command: CommandRecord
    in_sweep: bool  # even of one job. A sweep reuses the runs of earlier commands
    workers: WorkerPool
    tracker: Tracker
    source: str  # the program that the user started
    position: str  # such as " (2 of 6)", for the progress bars of a sweep
    stacks: SweepStacks
    family: list[PlannedJob]  # the jobs that may share a stack with this one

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
        resume = self.in_sweep and not self.job.config.rerun
        usable = [
            run
            for run in list_runs(self._folder(metadata.job), metadata.impl)
            if run.metadata.same_job_and_code(metadata) and not run.error
            if resume or run.metadata.command == metadata.command
        ]
        return max(usable, key=lambda run: run.finished, default=None)

    def worker(self, impl: str, target: str) -> Worker:
        """Return the worker process, starting it if necessary. The baselines share one."""
        name = "sklearn" if target == BASELINE_TARGET else impl
        return self.workers.get(name, target, self.job.config.threads)

    def labels(self, impl: str) -> Labels:
        """Return a run's labels. Where a job has several runs, their names tell them apart."""
        config = self.job.config
        name = config.name
        if name and (len(config.impl) > 1 or impl not in config.impl):
            name += f" {impl}"
        experiment, in_sweep = config.mlflow_experiment, self.command.is_sweep
        return Labels(self.command.name, self.source, name, config.tags, experiment, in_sweep)

    def log(self, job_folder: Path) -> None:
        """Have a job's changes logged: in the background if a core is free, or else right now."""
        self.tracker.submit("log_job", job_folder)
        self.tracker.catch_up()

    def run(self, impl: str, target: str) -> tuple[Run, bool]:
        """Return the finished or failed run, and whether anything had to be trained for it."""
        key = self._run_key(impl, target)
        if folder := self.stacks.trained_ahead.pop(key, None):
            return load_run(folder), True
        with progress_bar(f"Training {impl}{self.position}") as progress:
            with self._training_lock(impl, target):
                if (run := self._reopen(impl, target)) and run.finished:
                    return run, False
            if len(group := self._group(impl, target)) > 1:
                try:
                    return self._train(group, impl, target, progress)
                except WorkerFailed as error:
                    warn(f"A stack of {len(group)} jobs failed, so each trains alone. {error}")
                    self.stacks.alone |= {runner._run_key(impl, target) for runner in group}
            return self._train([self], impl, target, progress)

    def _group(self, impl: str, target: str) -> list["JobRunner"]:
        """Return the runners of the jobs that train together with this one, itself included."""
        if self._run_key(impl, target) in self.stacks.alone:
            return [self]
        partners = stack_partners(self.job, self.family, self.worker(impl, target))
        return [self._runner_for(partner) if partner else self for partner in partners]

    def _runner_for(self, other: PlannedJob) -> "JobRunner":
        return replace(self, job=Job(other.config, self.job.folds), overrides=other.overrides)

    def _train(
        self, group: list["JobRunner"], impl: str, target: str, progress: SetProgress
    ) -> tuple[Run, bool]:
        """Train the group's runs, and return this job's. Only a job alone records a failure."""
        with ExitStack() as locks:
            # Every command takes the locks in the same order, so no two wait for each other.
            for runner in sorted(group, key=lambda runner: runner._run_key(impl, target)):
                locks.enter_context(runner._training_lock(impl, target))
            if (own := self._open(impl, target)).finished:  # by another command, meanwhile
                return own, False
            runs = [(r.job, own if r is self else r._open(impl, target)) for r in group]
            get_worker = partial(self.worker, impl, target)
            get_worker()
            self.workers.wait_until_ready()  # so that no import competes with the timed training
            try:
                GroupTraining(runs, get_worker, self.tracker, progress).train()
            except WorkerFailed as error:
                if len(group) > 1:
                    raise
                fail_run(own, str(error))
        for _, run in runs:
            if run is not own and not run.finished:
                self.stacks.trained_ahead[run.metadata.job, impl, target] = run.folder
                self.tracker.submit("log_job", run.folder.parent)
        return load_run(own.folder), True

    def _open(self, impl: str, target: str) -> Run:
        """Return the run to reuse or continue, or else begin one."""
        if run := self._reopen(impl, target):
            return run
        metadata = self.metadata(impl, target)
        return begin_run(self._folder(metadata.job), metadata, self.labels(impl))

    def _reopen(self, impl: str, target: str) -> Run | None:
        """Return a reusable run, without its damaged trials and with this command's labels."""
        if run := self.find_reusable_run(self.metadata(impl, target)):
            if damaged := delete_damaged_trials(run):
                trials = f"{join_truncated(damaged)} of {run.folder}"
                warn(f"Redoing {trials}, because files are damaged or missing.")
                run = load_run(run.folder)
            relabel(run.folder, self.labels(impl))
            clear_live(run.folder)
        return run

    def _run_key(self, impl: str, target: str) -> RunKey:
        return self.metadata(impl, target).job, impl, target

    def _training_lock(self, impl: str, target: str) -> BaseFileLock:
        return training_lock(self._folder(self.metadata(impl, target).job), impl)

    def _folder(self, job_key: str) -> Path:
        return self.command.results / "runs" / job_key
