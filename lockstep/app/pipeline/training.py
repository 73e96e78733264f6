"""Training one implementation on a job, or reusing a run that already did."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lockstep.app.pipeline.live import LiveRun
from lockstep.config.overrides import baseline_overrides
from lockstep.core.progress import SetProgress, progress_bar
from lockstep.core.source_hash import source_sha256
from lockstep.core.text import join_truncated
from lockstep.errors import WorkerFailed, warn
from lockstep.reporting.tracker import Tracker
from lockstep.results.run import Run, RunMetadata, library_versions
from lockstep.results.storage.commands import CommandRecord
from lockstep.results.storage.disk_reserve import reserve_disk_space, save_or_rescue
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
from lockstep.results.storage.trials import save_average, save_trial
from lockstep.training.history import History
from lockstep.training.job import Job
from lockstep.training.progress import TrainingUpdate
from lockstep.training.trial import Trial, TrialId
from lockstep.training.workers.memory import PeakMemory
from lockstep.training.workers.pool import WorkerPool
from lockstep.training.workers.worker import OnUpdate, Worker

BASELINE_TARGET = "lockstep.training.baselines.fit"


@dataclass
class JobRunner:
    """Trains the runs of one job and saves them in the results folder."""

    job: Job
    overrides: list[str]
    command: CommandRecord
    resume: bool  # whether runs of earlier commands are reused
    workers: WorkerPool
    tracker: Tracker
    source: str  # the program that the user started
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
        """Return the finished or failed run, and whether anything had to be trained."""
        folder = self.command.results / "runs" / self.metadata(impl, target).job
        label = f"Training {impl}{self.position}"
        with progress_bar(label) as progress, training_lock(folder, impl):
            metadata = self.metadata(impl, target)
            if run := self.find_reusable_run(metadata):
                if damaged := delete_damaged_trials(run):
                    trials = f"{join_truncated(damaged)} of {run.folder}"
                    warn(f"Redoing {trials}, because files are damaged or missing.")
                    run = load_run(run.folder)
                relabel(run.folder, self.labels(impl))
                clear_live(run.folder)
                if run.finished:
                    return run, False
            else:
                run = begin_run(folder, metadata, self.labels(impl))
            self.worker(impl, target)
            self.workers.wait_until_ready()  # so that no import competes with the timed training
            try:
                with LiveRun(run.folder, self.tracker) as live:
                    self._train_missing(run, live, progress)
                clear_live(run.folder)
            except WorkerFailed as error:
                fail_run(run, str(error))
        return load_run(run.folder), True

    def _train_missing(self, run: Run, live: LiveRun, progress: SetProgress) -> None:
        """Train the trials that the run lacks, and average the seeds of each split."""
        done, trial_ids = {result.trial_id for result in run.results}, self.job.trial_ids

        def report(group: list[TrialId], update: TrainingUpdate) -> None:
            share = (len(done) + update.fraction * len(set(group) - done)) / len(trial_ids)
            progress(share, f"loss {update.loss:.4g}")
            live.add_points(update.new_points)
            live.update()

        for fold, seeds in self.job.trials_by_fold.items():
            if not done.issuperset(seeds):
                worker = self.worker(run.impl, run.metadata.target)
                for group in worker.trial_groups(self.job, fold):
                    if new := set(group) - done:
                        trials = [self.job.trial(trial_id) for trial_id in group]
                        live.start_trials(group)
                        self._train(run, trials, new, live, partial(report, group))
                        done |= new
                        progress(len(done) / len(trial_ids))
                        live.update()
            if len(seeds) > 1 and not (average := run.folder / seeds[0].average_name).exists():
                folders = [run.folder / trial_id.name for trial_id in seeds]
                save_average(average, self.job.trial(seeds[0]), folders)

    def _train(
        self, run: Run, trials: list[Trial], new: set[TrialId], live: LiveRun, report: OnUpdate
    ) -> None:
        """Train the trials together and save the new ones, each with an equal share of the time."""
        worker = self.worker(run.impl, run.metadata.target)
        worker.wait_until_ready()  # it may have been replaced
        with reserve_disk_space(run.folder, trials), PeakMemory(worker.process.pid) as memory:
            if worker.target == BASELINE_TARGET:
                [trial] = trials
                fit = worker.call("fit_baseline", run.impl, trial.data, trial.schedule.seed)
            else:
                fit = worker.fit(trials, report)
        histories, seconds = fit
        cost = {f"time_{phase}_s": spent / len(trials) for phase, spent in seconds.items()}
        cost |= {"peak_memory_mb": memory.megabytes, "seeds_in_stack": len(trials)}

        def save(folder: Path, trial: Trial, history: History) -> None:
            save_trial(folder, trial=trial, history=history, cost=cost, trainer=run.metadata.target)
            live.trial_saved()

        saves = {
            trial.trial_id.name: partial(save, trial=trial, history=history)
            for trial, history in zip(trials, histories, strict=True)
            if trial.trial_id in new
        }
        save_or_rescue(run.folder, saves)
