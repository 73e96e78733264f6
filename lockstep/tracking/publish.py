"""Bringing the store up to date with the results folder. Everything here can raise `StoreError`."""

from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from filelock import Timeout

from lockstep.runs.run import Run
from lockstep.storage.comparisons import is_comparison, load_comparison
from lockstep.storage.records import Unreadable
from lockstep.storage.runs import load_run
from lockstep.storage.unlogged import job_lock, jobs_with_unlogged, mark_logged, unlogged_in
from lockstep.tracking.log_comparisons import log_comparison
from lockstep.tracking.log_runs import LONGEST_TAG, RunLog, is_active
from lockstep.tracking.store import Store, store_errors


def publish(results: Path, job_folder: Path) -> None:
    """Log a job's new runs, then its new comparisons from the oldest. Hold the job's lock."""
    store = cache(partial(Store, results))  # it stays closed if there is nothing to log
    with store_errors(results):
        for folder in sorted(unlogged_in(job_folder), key=is_comparison):
            with suppress(Unreadable):  # whoever needs the damaged files says so
                if is_comparison(folder):
                    log_comparison(store(), load_comparison(folder))
                elif (run := load_run(folder)).finished or run.error:
                    RunLog(store(), run).write()
                else:
                    continue
                mark_logged(folder)


def catch_up(results: Path) -> None:
    """Log what any command has left unlogged, but for the jobs that another is busy with."""
    for job_folder in jobs_with_unlogged(results):
        with suppress(Timeout), job_lock(job_folder).acquire(blocking=False):
            publish(results, job_folder)


def publish_error(results: Path, runs: list[Run], message: str) -> None:
    """Say on these runs why they have no verdict."""
    with store_errors(results):
        for log, run_id in _active(results, [run for run in runs if run.finished]):
            log.client.set_tag(run_id, "error", message[:LONGEST_TAG])


def publish_figure(results: Path, runs: list[Run], figure: Path) -> None:
    with store_errors(results):
        for log, run_id in _active(results, runs):
            log.client.log_artifact(run_id, str(figure))


def folder_of(results: Path, run_id: str) -> str | None:
    """`Run.name` of an MLflow run. For a child, its trial's name follows."""
    with store_errors(results):
        found = Store(results).newest(f"attributes.run_id = '{run_id}'")
    return found.data.tags.get("folder") if found else None


def _active(results: Path, runs: list[Run]) -> list[tuple[RunLog, str]]:
    store = Store(results)
    logs = [RunLog(store, run) for run in runs]
    found = [(log, log.find()) for log in logs]
    return [(log, logged.info.run_id) for log, logged in found if logged and is_active(logged)]
