"""Marks on the runs and comparisons that MLflow may not have yet.

A mark goes only once the store has the whole of its folder. So whatever a killed command, a lost
server or a full disk kept from the store, a later command finds and logs. A mark is
empty, unless the store worked and this folder alone could not be logged. It then holds the cause.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from filelock import BaseFileLock, FileLock

from lockstep.core.text import join_truncated, pluralize


def mark_unlogged(folder: Path) -> None:
    (folder / _mark()).touch()


def mark_all_unlogged(results: Path) -> None:
    """Mark every run and comparison, for a store that has none of them."""
    for record in ("run.json", "verdict.json"):
        for file in results.glob(f"runs/*/*/{record}"):
            mark_unlogged(file.parent)


def mark_failed(folder: Path, cause: str) -> None:
    (folder / _mark()).write_text(cause, encoding="utf-8")


def logging_error(folder: Path) -> str:
    """Return why the latest try to log this folder failed, or an empty string if it did not."""
    try:
        return (folder / _mark()).read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return ""


def logging_failures(folders: Iterable[Path]) -> list[str]:
    """Return a sentence for each cause that has kept some of these runs out of the store."""
    by_cause: dict[str, list[str]] = {}
    for folder in dict.fromkeys(folders):
        if cause := logging_error(folder):
            by_cause.setdefault(cause, []).append(f"runs/{folder.parent.name}/{folder.name}")
    return [
        f"{pluralize(len(names), 'run')} could not be logged ({join_truncated(names, 2)}): {cause}."
        for cause, names in by_cause.items()
    ]


def mark_logged(folder: Path) -> None:
    (folder / _mark()).unlink(missing_ok=True)


def unlogged_folders(job_folder: Path) -> list[Path]:
    return sorted(mark.parent for mark in job_folder.glob(f"*/{_mark()}"))


def jobs_with_unlogged(results: Path) -> list[Path]:
    return sorted({mark.parents[1] for mark in results.glob(f"runs/*/*/{_mark()}")})


def job_lock(job_folder: Path) -> BaseFileLock:
    """Commands that share a job take turns to compare and to log, so the last sees every run."""
    return FileLock(job_folder / ".lock")


def _mark() -> str:
    """Each store has its own, so that what a server missed waits for that server."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "").rstrip("/")
    return f"unlogged.{hashlib.sha256(os.fsencode(uri)).hexdigest()[:8]}" if uri else "unlogged"
