"""Running the jobs of a command."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from lockstep.app.pipeline.pinning import PinnedFiles
from lockstep.app.pipeline.task import HydraTask, JobFactory
from lockstep.config.launch import Command
from lockstep.core.metrics import Metric
from lockstep.core.progress import polling_progress_bar, progress_bar
from lockstep.errors import LockstepError, disk_error, root_cause
from lockstep.results.outcome import JobOutcome, merge_outcomes
from lockstep.results.storage.commands import CommandRecord
from lockstep.results.storage.records import write_format
from lockstep.results.storage.starts import CommandStart
from lockstep.training.workers.pool import WorkerPool

ImportContext = Callable[[], AbstractContextManager[None]]


class CommandResult(NamedTuple):
    record: CommandRecord
    outcomes: list[JobOutcome]  # one for each job that has ended
    figures: list[Path]  # those that compare the jobs of a sweep
    errors: list[LockstepError]  # those that belong to no single job


def run_jobs(
    command: Command,
    start: CommandStart,
    workers: WorkerPool,
    import_context: ImportContext = nullcontext,
    start_workers: Callable[[], None] = lambda: None,
) -> CommandResult:
    """Check the data and the MLflow store, then run and log every job of the command.

    `start_workers` is called as soon as the results folder exists.
    """
    results, record = command.results, CommandRecord(**vars(start))
    factory = JobFactory(results / "data", PinnedFiles(command.configs))
    with progress_bar("Starting"):
        metric, decisions = _check_jobs(command, factory)
        # A store elsewhere may refuse the command, which should then leave no new folder behind.
        store_is_elsewhere = os.environ.get("MLFLOW_TRACKING_URI")
        if store_is_elsewhere:
            _open_store(command, import_context)
        write_format(results)
        record.save()
        start_workers()
        if not store_is_elsewhere:
            _open_store(command, import_context)
    for lines in decisions:
        print(*lines, "", sep="\n", flush=True)

    from lockstep.app.pipeline.comparing import draw_sweep_figures
    from lockstep.reporting.tracking.publish import log_figure, log_pending_runs

    errors: list[LockstepError] = []
    try:
        with _collect_errors(errors, results):
            _launch(command, HydraTask(record, command.is_sweep, metric, factory, workers))
            record = record.mark_complete()
    except KeyboardInterrupt:
        with suppress(LockstepError):  # a launcher kills its processes even while they log
            log_pending_runs(results)
        raise
    outcomes, figures = record.outcomes(), []
    with _collect_errors(errors, results):
        log_pending_runs(results)
        for figure, runs in draw_sweep_figures(record.folder, merge_outcomes(outcomes)):
            figures.append(figure)
            log_figure(results, runs, figure)
    return CommandResult(record, outcomes, figures, errors)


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


def _open_store(command: Command, import_context: ImportContext) -> None:
    """Open the MLflow store, so that an unreachable one fails before any training."""
    with import_context():
        import lockstep.app.pipeline.job  # noqa: F401  (MLflow and matplotlib)
        from lockstep.reporting.tracking.store import Store, store_errors

        with store_errors(command.results):  # opening it imports as much again
            Store(command.results).get_or_create_experiment(command.configs[0].dataset.name)


def _launch(command: Command, task: HydraTask) -> None:
    """Run the jobs on Hydra's launcher, with one progress bar if they run in other processes."""
    record, launcher = task.command, command.launcher
    label = f"Running {record.jobs:,} jobs with {launcher}"
    progress = polling_progress_bar(label, lambda: len(record.outcome_files()) / record.jobs)
    try:
        with nullcontext() if launcher == "basic" else progress:
            command.launch(task, record.folder / "hydra", task.metric)
    except OSError:
        raise
    except Exception as error:  # the jobs record their own errors, so this is the launcher's
        raise LockstepError(f"The {launcher} launcher failed: {root_cause(error)}.") from None


@contextmanager
def _collect_errors(errors: list[LockstepError], results: Path) -> Iterator[None]:
    """Append an error to the list instead of raising it, so that finished runs are still shown."""
    try:
        yield
    except LockstepError as error:
        errors.append(error)
    except OSError as error:
        errors.append(disk_error(error, results))
