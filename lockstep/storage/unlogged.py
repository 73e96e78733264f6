"""Marks on the runs and comparisons that MLflow may not have yet.

A mark goes only once the store has the whole of its folder. So whatever a killed command, a lost
server or a full disk kept from the store, a later command finds and logs.
"""

import hashlib
import os
from pathlib import Path

from filelock import BaseFileLock, FileLock


def mark_unlogged(folder: Path) -> None:
    (folder / _mark()).touch()


def mark_logged(folder: Path) -> None:
    (folder / _mark()).unlink(missing_ok=True)


def unlogged_in(job_folder: Path) -> list[Path]:
    return sorted(mark.parent for mark in job_folder.glob(f"*/{_mark()}"))


def jobs_with_unlogged(results: Path) -> list[Path]:
    return sorted({mark.parents[1] for mark in results.glob(f"runs/*/*/{_mark()}")})


def job_lock(job_folder: Path) -> BaseFileLock:
    """Commands that share a job take turns to compare and to log, so the last sees every run."""
    return FileLock(job_folder / ".lock")


def _mark() -> str:
    """Each store has its own, so that what a server missed waits for that server."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "").rstrip("/")
    return f"unlogged.{hashlib.sha256(uri.encode()).hexdigest()[:8]}" if uri else "unlogged"
