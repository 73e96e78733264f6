"""The locks by which several commands share a job's folder."""

from pathlib import Path

from filelock import BaseFileLock, FileLock


def training_lock(job_folder: Path, impl: str) -> BaseFileLock:
    """Return the lock held while training, so that two sweeps that share a job train it once."""
    return FileLock(job_folder / f".{impl}.lock")


def comparing_lock(job_folder: Path) -> BaseFileLock:
    """Return the lock held while comparing and drawing, so a job's last command sees every run."""
    return FileLock(job_folder / ".lock")


def logging_lock(job_folder: Path) -> BaseFileLock:
    """Return the lock held while logging, and while changing what may have been logged already."""
    return FileLock(job_folder / ".mlflow.log.lock")  # no implementation's name has a dot
