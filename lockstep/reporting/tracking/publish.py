"""Bringing the MLflow store up to date with the results folder."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from lockstep.reporting.tracking.log_comparisons import log_comparison
from lockstep.reporting.tracking.log_runs import RunLogger, is_active, is_complete
from lockstep.reporting.tracking.names import MAX_TAG_LENGTH, escape_for_store
from lockstep.reporting.tracking.store import Store, describe_error, store_errors
from lockstep.results.storage.comparisons import is_comparison, load_comparison
from lockstep.results.storage.live import is_live
from lockstep.results.storage.locks import logging_lock, training_lock
from lockstep.results.storage.records import UnreadableResults
from lockstep.results.storage.runs import load_run
from lockstep.results.storage.unlogged import (
    jobs_with_unlogged,
    logging_error,
    mark_failed,
    mark_logged,
    unlogged_folders,
)

SECONDS_FOR_RETRIES = 2
SECONDS_FOR_LOCKS = 2  # that the processes of a killed command may take to release them


class Publisher:
    """Logs a results folder for one command, keeping the store open between requests.

    Its methods raise `StoreError` if the store as a whole can't be used. If only one run can't be
    logged, the cause is written to that run's `unlogged` file, and the other runs continue.
    """

    def __init__(self, results: Path) -> None:
        self.results = results
        self._store: Store | None = None
        self._running: set[Path] = set()  # the run folders that were last logged as RUNNING

    @contextmanager
    def store(self) -> Iterator[Store]:
        """Yield the open store. After an error it is opened afresh."""
        with store_errors(self.results):
            store, self._store = self._store or Store(self.results), None
            yield store
            self._store = store

    def open_experiment(self, name: str) -> None:
        with self.store() as store:
            store.get_or_create_experiment(name)

    def log_job(self, job_folder: Path, wait: bool = True) -> None:
        """Log a job's unlogged runs, then its comparisons. Another command may be doing so."""
        with (
            self.store() as store,
            suppress(Timeout),
            logging_lock(job_folder).acquire(blocking=wait),
        ):
            for folder in sorted(unlogged_folders(job_folder), key=is_comparison):
                with _record_failure(store, folder):
                    (_log_comparison if is_comparison(folder) else self._log_run)(store, folder)

    def log_pending_runs(self, retry: bool = True) -> None:
        """Log what any command has left unlogged. With `retry`, also what has failed before."""
        with self.store():  # opening a new store marks more folders as unlogged
            jobs, failed_seconds = jobs_with_unlogged(self.results), 0.0
        # Jobs that failed before share a small time budget. The random order gives each one a turn.
        for job_folder in random.SystemRandom().sample(jobs, len(jobs)):
            failed_before = all(map(logging_error, unlogged_folders(job_folder)))
            if failed_before and (not retry or failed_seconds > SECONDS_FOR_RETRIES):
                continue
            started = time.monotonic()
            self.log_job(job_folder, wait=False)
            if any(map(logging_error, unlogged_folders(job_folder))):
                failed_seconds += time.monotonic() - started

    def end_abandoned_runs(self) -> None:
        """Mark as KILLED the runs that were still training when their command ended."""
        deadline = time.monotonic() + SECONDS_FOR_LOCKS
        while self._running and time.monotonic() < deadline:
            time.sleep(0.1)
            for job_folder in {folder.parent for folder in self._running}:
                self.log_job(job_folder)

    def log_error(self, folders: list[Path], message: str) -> None:
        """Tag these runs with the reason why they have no verdict."""
        for run_id in filter(None, self.run_ids(folders)):
            with self.store() as store:
                store.client.set_tag(run_id, "error", escape_for_store(message, MAX_TAG_LENGTH))

    def log_figure(self, folders: list[Path], figure: Path) -> None:
        for run_id in filter(None, self.run_ids(folders)):
            with self.store() as store:
                store.client.log_artifact(run_id, str(figure))

    def run_ids(self, folders: list[Path]) -> list[str | None]:
        """Return each run's MLflow id, or None if it is not fully logged or has been deleted."""
        with self.store() as store:
            runs = [RunLogger(store, load_run(folder)).find() for folder in folders]
        return [r.info.run_id if r and is_active(r) and is_complete(r) else None for r in runs]

    def _log_run(self, store: Store, folder: Path) -> None:
        """Log a run that has ended, or else one that has been training for a while."""
        self._running.discard(folder)
        run = load_run(folder)
        if run.finished or run.error:
            RunLogger(store, run).log()
            mark_logged(folder)
        elif is_live(folder):
            try:
                with training_lock(folder.parent, run.impl).acquire(blocking=False):
                    RunLogger(store, load_run(folder)).log()  # it was interrupted, or just ended
                    mark_logged(folder)
            except Timeout:
                self._running.add(folder)
                RunLogger(store, run).log(is_training=True)


def _log_comparison(store: Store, folder: Path) -> None:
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
        store.forget_experiments()  # in case this one has been deleted
        mark_failed(folder, describe_error(error))


def find_run_folder(results: Path, run_id: str) -> str | None:
    """Return the `Run.name` for an MLflow run id, followed by `/TRIAL` if it is a child run."""
    with store_errors(results):
        logged = Store(results).newest_run(f"attributes.run_id = '{run_id}'")
    return logged.data.tags.get("folder") if logged else None
