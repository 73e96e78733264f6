"""Marker files in the runs and comparisons that have not been logged to MLflow yet.

A marker is deleted only once its whole folder is logged, so a later command can log whatever a
killed command, a lost server or a full disk left out. A marker is empty, unless the store worked
and only this folder failed. It then holds the error.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from lockstep.core.text import join_truncated, pluralize


def mark_unlogged(folder: Path) -> None:
    (folder / _marker_name()).touch()


def mark_all_unlogged(results: Path) -> None:
    """Mark every run and comparison, for a store that has none of them."""
    for record in ("run.json", "verdict.json"):
        for file in results.glob(f"runs/*/*/{record}"):
            mark_unlogged(file.parent)


def mark_failed(folder: Path, cause: str) -> None:
    (folder / _marker_name()).write_text(cause, encoding="utf-8")


def logging_error(folder: Path) -> str:
    """Return why the latest attempt to log this folder failed, or an empty string if it did not."""
    try:
        return (folder / _marker_name()).read_text(encoding="utf-8", errors="replace")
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
    (folder / _marker_name()).unlink(missing_ok=True)


def unlogged_folders(job_folder: Path) -> list[Path]:
    return sorted(marker.parent for marker in job_folder.glob(f"*/{_marker_name()}"))


def jobs_with_unlogged(results: Path) -> list[Path]:
    return sorted({marker.parents[1] for marker in results.glob(f"runs/*/*/{_marker_name()}")})


def _marker_name() -> str:
    """Return the marker's file name. Each MLflow store has its own, and catches up separately."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "").rstrip("/")
    return f"unlogged.{hashlib.sha256(os.fsencode(uri)).hexdigest()[:8]}" if uri else "unlogged"
