"""Running the jobs of a command."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from lockstep.app.pipeline.drawing import best_jobs, draw_job_figures, draw_sweep_figures
from lockstep.app.pipeline.pinning import PinnedFiles
from lockstep.app.pipeline.stacking import SweepStacks
from lockstep.app.pipeline.task import HydraTask, JobFactory
from lockstep.config.launch import Command
from lockstep.config.messages import validate_config
from lockstep.core.metrics import Metric
from lockstep.core.progress import polling_progress_bar, progress_bar
from lockstep.errors import BadInput, LockstepError, disk_error, root_cause
from lockstep.reporting.tracker import Tracker
from lockstep.results.outcome import JobOutcome, merge_outcomes
from lockstep.results.storage.commands import CommandRecord
from lockstep.results.storage.records import write_format
from lockstep.results.storage.starts import CommandStart
from lockstep.results.storage.unlogged import logging_error, unlogged_folders
from lockstep.training.workers.pool import WorkerPool


class CommandResult(NamedTuple):
    record: CommandRecord
    outcomes: list[JobOutcome]  # one for each job that has ended
    figures: list[Path]  # those that compare the jobs of a sweep
    errors: list[LockstepError]  # those that belong to no single job


def run_jobs(
    command: Command,
    start: CommandStart,
    workers: WorkerPool,
    tracker: Tracker,
    start_workers: Callable[[], None] = lambda: None,
) -> CommandResult:
    """Check the data and the MLflow store, then run and log every job of the command.

    `start_workers` is called as soon as the results folder exists.
    """
    results, record, config = command.results, CommandRecord(**vars(start)), command.configs[0]
    factory = JobFactory(results / "data", PinnedFiles(command.configs))
    open_store = ("open_experiment", config.mlflow_experiment or config.dataset.name)
    with progress_bar("Starting"):
        metric, decisions = _check_jobs(command, factory)
        # A store elsewhere may refuse the command, which should then leave no new folder behind.
        if os.environ.get("MLFLOW_TRACKING_URI"):
            tracker.call(*open_store)
        write_format(results)
        record.save()
        start_workers()
        # Other launchers' jobs can't be paused for logging, and compete with each other anyway.
        threads = max(config.threads for config in command.configs)
        tracker.log_in_background(busy_cores=threads if command.launcher == "basic" else 0)
        tracker.submit(*open_store)
        tracker.catch_up()
    for lines in decisions:
        print(*lines, "", sep="\n", flush=True)

    errors: list[LockstepError] = []
    figures = []
    try:
        with _collect_errors(errors, results):
            shared = (factory, workers, tracker, SweepStacks(command))
            _launch(command, HydraTask(record, command.is_sweep, metric, *shared))
            record = record.mark_complete()
        outcomes = record.outcomes()
        jobs = merge_outcomes(outcomes)
        if command.is_sweep:
            with _collect_errors(errors, results):
                figures = list(draw_sweep_figures(record.folder, jobs))
                _draw_best_jobs(jobs, factory)
    except KeyboardInterrupt:
        with suppress(LockstepError), progress_bar("Logging"):
            tracker.call("log_pending_runs", False)
        raise
    with _collect_errors(errors, results), progress_bar("Logging"):
        _finish_logging(tracker, jobs)
        for figure, runs in figures:
            tracker.call("log_figure", [run.folder for run in runs], figure)
    return CommandResult(record, outcomes, [figure for figure, _ in figures], errors)


def _check_jobs(command: Command, factory: JobFactory) -> tuple[Metric, list[tuple[str, ...]]]:
    """Build every job, so that a missing file or an unsuitable config fails before any training.

    Return the first job's metric, and the lines that say what was inferred about each table.
    """
    metrics, decisions = {}, []
    for config in sorted(command.configs, key=factory.key):
        job = factory.job(config)
        metrics[factory.key(config)] = job.config.metric
        decisions.append(tuple(job.folds.decisions))
    return metrics[factory.key(command.configs[0])], list(dict.fromkeys(filter(None, decisions)))


def _launch(command: Command, task: HydraTask) -> None:
    """Run the jobs on Hydra's launcher. Those in other processes get one bar, and are logged."""
    record, launcher = task.command, command.launcher

    def poll() -> float:
        task.tracker.submit("log_pending_runs", False)
        return len(record.outcome_files()) / record.jobs

    progress = polling_progress_bar(f"Running {record.jobs:,} jobs with {launcher}", poll)
    try:
        with nullcontext() if launcher == "basic" else progress:
            command.launch(task, record.folder / "hydra", task.metric)
    except OSError:
        raise
    except Exception as error:  # the jobs record their own errors, so this is the launcher's
        raise LockstepError(f"The {launcher} launcher failed: {root_cause(error)}.") from None


def _draw_best_jobs(jobs: list[JobOutcome], factory: JobFactory) -> None:
    for best in best_jobs(jobs):
        assert best.comparison
        if not (best.comparison.has_figures and best.comparison.gallery):
            with suppress(BadInput):  # the table has changed since, which its own jobs report
                job = factory.job(validate_config(best.config))
                draw_job_figures(job, best.runs, best.comparison.folder)


def _finish_logging(tracker: Tracker, jobs: list[JobOutcome]) -> None:
    """Log whatever is left, and tag the runs that could not be compared with the reason."""
    tracker.call("log_pending_runs")
    for job_folder in {run.folder.parent for job in jobs for run in job.runs + job.baselines}:
        if not all(map(logging_error, unlogged_folders(job_folder))):
            tracker.call("log_job", job_folder)  # which waits for another command that is at it
    for job in jobs:
        if job.runs and not job.comparison:
            folders = [run.folder for run in job.requested_runs]
            tracker.call("log_error", folders, job.problems[-1].message)


@contextmanager
def _collect_errors(errors: list[LockstepError], results: Path) -> Iterator[None]:
    """Append an error to the list instead of raising it, so that finished runs are still shown."""
    try:
        yield
    except LockstepError as error:
        errors.append(error)
    except OSError as error:
        errors.append(disk_error(error, results))
