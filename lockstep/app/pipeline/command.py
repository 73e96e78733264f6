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

Importing = Callable[[], AbstractContextManager[None]]


class CommandResult(NamedTuple):
    record: CommandRecord
    outcomes: list[JobOutcome]  # one for each job that has ended
    figures: list[Path]
    errors: list[LockstepError]  # of the whole command


class Ready(NamedTuple):
    metric: Metric  # of the first job, whose task may have been inferred
    decisions: list[tuple[str, ...]]  # about each of the user's tables


def run_jobs(
    command: Command,
    start: CommandStart,
    workers: WorkerPool,
    importing: Importing = nullcontext,
    warm_up: Callable[[], None] = lambda: None,
) -> CommandResult:
    """Run the jobs. The largest libraries are imported within `importing`, and `warm_up` is called
    as soon as the results folder exists."""
    results, record = command.results, CommandRecord(**vars(start))
    tables = JobFactory(results / "data", PinnedFiles(command.configs))
    with progress_bar("Starting"):
        metric, decisions = _read_tables(command, tables)
        # A store elsewhere may refuse the command, which should then leave no new folder behind.
        has_own_store = not os.environ.get("MLFLOW_TRACKING_URI")
        if not has_own_store:
            _open_store(command, importing)
        write_format(results)
        record.save()
        warm_up()
        if has_own_store:
            _open_store(command, importing)
    for lines in decisions:
        print(*lines, "", sep="\n", flush=True)
    task = HydraTask(record, command.is_sweep, metric, tables, workers)

    from lockstep.app.pipeline.sweep_figures import draw_sweep_figures
    from lockstep.reporting.tracking.publish import log_figure, log_pending_runs

    errors: list[LockstepError] = []
    try:
        with _collected(errors, results):
            _launch(command, task)
            record = record.completed()
    except KeyboardInterrupt:
        with suppress(LockstepError):  # a launcher kills its processes, even as they log
            log_pending_runs(results)
        raise
    outcomes, figures = record.outcomes(), []
    with _collected(errors, results):
        log_pending_runs(results)
        for figure, jobs in draw_sweep_figures(record, merge_outcomes(outcomes)).items():
            figures.append(figure)
            log_figure(results, [run for job in jobs for run in job.runs], figure)
    return CommandResult(record, outcomes, figures, errors)


def _read_tables(command: Command, tables: JobFactory) -> Ready:
    """A missing file, or a config that doesn't suit its data, must show before any training."""
    metrics, decisions = {}, []
    for config in sorted(command.configs, key=tables.key):
        job = tables.job(config)
        metrics[tables.key(config)] = job.config.metric
        decisions.append(tuple(job.folds.decisions))
    return Ready(metrics[tables.key(command.configs[0])], [*dict.fromkeys(filter(None, decisions))])


def _open_store(command: Command, importing: Importing) -> None:
    """A store that can't be reached must show before any training."""
    with importing():
        import lockstep.app.pipeline.job  # noqa: F401  (MLflow and matplotlib)
        from lockstep.reporting.tracking.store import Store, store_errors

        with store_errors(command.results):  # opening one imports as much again
            Store(command.results).experiment(command.configs[0].dataset.name)


def _launch(command: Command, task: HydraTask) -> None:
    record, here = task.command, command.launcher == "basic"
    label = f"Running {record.jobs:,} jobs with {command.launcher}"
    try:
        with (
            nullcontext()
            if here
            else polling_progress_bar(label, lambda: len(record.ended()) / record.jobs)
        ):
            command.launch(task, record.folder / "hydra", task.metric)
    except OSError:
        raise
    except Exception as error:  # the jobs keep their own errors, so this is the launcher's
        raise LockstepError(
            f"The {command.launcher} launcher failed: {root_cause(error)}."
        ) from None


@contextmanager
def _collected(errors: list[LockstepError], results: Path) -> Iterator[None]:
    """What has been trained is still to be shown."""
    try:
        yield
    except LockstepError as error:
        errors.append(error)
    except OSError as error:
        errors.append(disk_error(error, results))
