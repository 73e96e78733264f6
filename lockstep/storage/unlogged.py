"""Marks on the runs and comparisons that MLflow may not have yet.

A mark goes only once the store has the whole of its folder. So whatever a killed command, a lost
server or a full disk kept from the store, a later command finds and logs.
"""

from pathlib import Path

from filelock import BaseFileLock, FileLock

MARK = "unlogged"


def mark_unlogged(folder: Path) -> None:
    (folder / MARK).touch()


def mark_logged(folder: Path) -> None:
    (folder / MARK).unlink(missing_ok=True)


def unlogged_in(job_folder: Path) -> list[Path]:
    return sorted(mark.parent for mark in job_folder.glob(f"*/{MARK}"))


def jobs_with_unlogged(results: Path) -> list[Path]:
    return sorted({mark.parents[1] for mark in results.glob(f"runs/*/*/{MARK}")})


def job_lock(job_folder: Path) -> BaseFileLock:
    """Commands that share a job take turns to compare and to log, so the last sees every run."""
    return FileLock(job_folder / ".lock")
