"""Bringing the MLflow store up to date with the results folder.

These functions raise `StoreError` if the store as a whole can't be used. If only one run can't be
logged, the cause is written to that run's `unlogged` file and the other runs continue.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from lockstep.reporting.tracking.log_comparisons import log_comparison
from lockstep.reporting.tracking.log_runs import MAX_TAG_LENGTH, RunLogger, is_active, is_complete
from lockstep.reporting.tracking.names import escape_for_store
from lockstep.reporting.tracking.store import Store, describe_error, store_errors
from lockstep.results.run import Run
from lockstep.results.storage.comparisons import is_comparison, load_comparison
from lockstep.results.storage.records import UnreadableResults
from lockstep.results.storage.runs import job_lock, load_run
from lockstep.results.storage.unlogged import (
    jobs_with_unlogged,
    logging_error,
    mark_failed,
    mark_logged,
    unlogged_folders,
)

SECONDS_FOR_RETRIES = 2


def log_job(results: Path, job_folder: Path) -> None:
    """Send a job's unlogged runs, then its comparisons, to MLflow. Hold the job's lock for this."""
    if not unlogged_folders(job_folder):
        return
    with store_errors(results):
        store = Store(results)  # opening a new store marks more folders as unlogged
        for folder in sorted(unlogged_folders(job_folder), key=is_comparison):
            with _record_failure(store, folder):
                if is_comparison(folder):
                    _log_comparison_folder(store, folder)
                elif (run := load_run(folder)).finished or run.error:
                    RunLogger(store, run).log()
                    mark_logged(folder)


def log_pending_runs(results: Path) -> None:
    """Log what any command has left unlogged, except for jobs that another command has locked."""
    # Jobs that failed before share a small time budget. The random order gives each one a turn.
    jobs, failed_seconds = jobs_with_unlogged(results), 0.0
    for job_folder in random.SystemRandom().sample(jobs, len(jobs)):
        failed_before = all(map(logging_error, unlogged_folders(job_folder)))
        if failed_before and failed_seconds > SECONDS_FOR_RETRIES:
            continue
        started = time.monotonic()
        with suppress(Timeout), job_lock(job_folder).acquire(blocking=False):
            log_job(results, job_folder)
        if any(map(logging_error, unlogged_folders(job_folder))):
            failed_seconds += time.monotonic() - started


def _log_comparison_folder(store: Store, folder: Path) -> None:
    """Log a comparison on each of its runs. It stays unlogged while any of them fails to log."""
    comparison = load_comparison(folder)
    run_folders = list(filter(Path.exists, map(folder.with_name, comparison.runs)))
    for run_folder in run_folders:
        if not logging_error(run_folder):
            with _record_failure(store, run_folder):
                if (run := load_run(run_folder)).finished:
                    log_comparison(RunLogger(store, run), comparison)
    if causes := list(filter(None, map(logging_error, run_folders))):
        mark_failed(folder, causes[0])
    else:
        mark_logged(folder)


@contextmanager
def _record_failure(store: Store, folder: Path) -> Iterator[None]:
    """Record an error as this folder's failure, or raise if the whole store has stopped working."""
    try:
        yield
    except UnreadableResults as error:
        mark_failed(folder, escape_for_store(str(error)).rstrip("."))
    except Exception as error:
        if getattr(error, "error_code", None) == "TEMPORARILY_UNAVAILABLE":  # locked, or disk full
            raise
        store.client.search_experiments(max_results=1)  # raises if the store is unreachable
        mark_failed(folder, describe_error(error))


def log_error(results: Path, runs: list[Run], message: str) -> None:
    """Tag the finished runs with the reason why they have no verdict."""
    with store_errors(results):
        store = Store(results)
        for run_id in _complete_run_ids(store, [run for run in runs if run.finished]):
            store.client.set_tag(run_id, "error", escape_for_store(message, MAX_TAG_LENGTH))


def log_figure(results: Path, runs: list[Run], figure: Path) -> None:
    with store_errors(results):
        store = Store(results)
        for run_id in _complete_run_ids(store, runs):
            store.client.log_artifact(run_id, str(figure))


def find_run_folder(results: Path, run_id: str) -> str | None:
    """Return the `Run.name` for an MLflow run id, followed by `/TRIAL` if it is a child run."""
    with store_errors(results):
        logged = Store(results).newest_run(f"attributes.run_id = '{run_id}'")
    return logged.data.tags.get("folder") if logged else None


def _complete_run_ids(store: Store, runs: list[Run]) -> list[str]:
    """Return the MLflow ids of the runs that are fully logged and have not been deleted."""
    logged = [RunLogger(store, run).find() for run in runs if not logging_error(run.folder)]
    return [run.info.run_id for run in logged if run and is_active(run) and is_complete(run)]
