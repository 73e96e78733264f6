"""Bringing the store up to date with the results folder.

Everything here raises `StoreError` if the store as a whole can't be used. A single run that can't
be logged raises nothing: it keeps its mark, with the cause in it, and the other runs go on.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from lockstep.reporting.tracking.log_comparisons import log_comparison
from lockstep.reporting.tracking.log_runs import (
    FINAL_STATUSES,
    MAX_TAG_LENGTH,
    RunLogger,
    is_active,
)
from lockstep.reporting.tracking.names import escape_for_store
from lockstep.reporting.tracking.store import Store, cause_of, store_errors
from lockstep.results.run import Run
from lockstep.results.storage.comparisons import is_comparison, load_comparison
from lockstep.results.storage.records import UnreadableResults
from lockstep.results.storage.runs import load_run
from lockstep.results.storage.unlogged import (
    job_lock,
    jobs_with_unlogged,
    logging_error,
    mark_failed,
    mark_logged,
    unlogged_folders,
)

SECONDS_FOR_RETRIES = 2


def log_job(results: Path, job_folder: Path) -> None:
    """Log a job's new runs, then its new comparisons from the oldest. Hold the job's lock."""
    if not unlogged_folders(job_folder):
        return
    with store_errors(results):
        store = Store(results)
        for folder in sorted(unlogged_folders(job_folder), key=is_comparison):
            with _failure_marked(store, folder):
                (_publish_comparison if is_comparison(folder) else _publish_run)(store, folder)


def log_pending_runs(results: Path) -> None:
    """Log what any command has left unlogged, but for the jobs that another is busy with.

    Jobs that failed to be logged before get only a little time to fail again. They are taken in a
    random order, so that each has its turn.
    """
    jobs, wasted = jobs_with_unlogged(results), 0.0
    for job_folder in random.SystemRandom().sample(jobs, len(jobs)):
        causes = [logging_error(folder) for folder in unlogged_folders(job_folder)]
        if all(causes) and wasted > SECONDS_FOR_RETRIES:
            continue
        started = time.monotonic()
        with suppress(Timeout), job_lock(job_folder).acquire(blocking=False):
            log_job(results, job_folder)
        if any(map(logging_error, unlogged_folders(job_folder))):
            wasted += time.monotonic() - started


def _publish_run(store: Store, folder: Path) -> None:
    if (run := load_run(folder)).finished or run.error:
        RunLogger(store, run).write()
        mark_logged(folder)


def _publish_comparison(store: Store, folder: Path) -> None:
    """It is logged on each of its runs that can take it, and waits for the others."""
    comparison = load_comparison(folder)
    runs = list(filter(Path.exists, map(folder.with_name, comparison.runs)))
    for run_folder in runs:
        if not logging_error(run_folder):
            with _failure_marked(store, run_folder):
                if (run := load_run(run_folder)).finished:
                    log_comparison(RunLogger(store, run), comparison)
    if cause := next(filter(None, map(logging_error, runs)), None):
        mark_failed(folder, cause)
    else:
        mark_logged(folder)


@contextmanager
def _failure_marked(store: Store, folder: Path) -> Iterator[None]:
    """Put a failure down to this folder, unless the store has stopped working altogether."""
    try:
        yield
    except UnreadableResults as error:
        mark_failed(folder, escape_for_store(str(error)).rstrip("."))
    except Exception as error:
        if getattr(error, "error_code", None) == "TEMPORARILY_UNAVAILABLE":  # locked, or full
            raise
        store.require_an_answer()
        mark_failed(folder, cause_of(error))


def log_error(results: Path, runs: list[Run], message: str) -> None:
    """Say on these runs why they have no verdict."""
    with store_errors(results):
        for log, run_id in _active(results, [run for run in runs if run.finished]):
            log.client.set_tag(run_id, "error", escape_for_store(message)[:MAX_TAG_LENGTH])


def log_figure(results: Path, runs: list[Run], figure: Path) -> None:
    with store_errors(results):
        for log, run_id in _active(results, runs):
            log.client.log_artifact(run_id, str(figure))


def find_run_folder(results: Path, run_id: str) -> str | None:
    """`Run.name` of an MLflow run. For a child, its trial's name follows."""
    with store_errors(results):
        found = Store(results).newest(f"attributes.run_id = '{run_id}'")
    return found.data.tags.get("folder") if found else None


def _active(results: Path, runs: list[Run]) -> list[tuple[RunLogger, str]]:
    """Return those of the runs that the store has whole, each with its id."""
    store = Store(results)
    logs = [RunLogger(store, run) for run in runs if not logging_error(run.folder)]
    found = [(log, log.find()) for log in logs]
    return [
        (log, logged.info.run_id)
        for log, logged in found
        if logged and is_active(logged) and logged.info.status in FINAL_STATUSES
    ]
