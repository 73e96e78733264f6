"""Telling whether a trial's files are still as they were written."""

import hashlib
from pathlib import Path
from typing import Any

from lockstep.results.storage.records import (
    UnreadableResults,
    read_record,
    translate_read_errors,
    write_record,
)

CHECKSUMS = "checksums.json"
MAX_BYTES_ALWAYS_READ = 2**20


def save_checksums(folder: Path) -> None:
    files = {
        file.name: {
            "bytes": file.stat().st_size,
            "modified_ns": file.stat().st_mtime_ns,
            "sha256": file_sha256(file),
        }
        for file in sorted(folder.iterdir())
    }
    write_record(folder / CHECKSUMS, {"files": files})


def is_intact(folder: Path) -> bool:
    """Return whether each file is there with its content. To keep this quick, a large file is
    read only if the time of its last change is not the one that was recorded."""
    try:
        with translate_read_errors(folder):
            files = dict(read_record(folder / CHECKSUMS)["files"])
            return all(_is_unchanged(folder / name, facts) for name, facts in files.items())
    except UnreadableResults:
        return False


def _is_unchanged(file: Path, facts: dict[str, Any]) -> bool:
    found = file.stat()
    if found.st_size != facts["bytes"]:
        return False
    if found.st_size > MAX_BYTES_ALWAYS_READ and found.st_mtime_ns == facts["modified_ns"]:
        return True
    return file_sha256(file) == facts["sha256"]


def file_sha256(file: Path) -> str | None:
    """Return the hash of a file's content, or None if it is not a regular file that can be read."""
    try:
        if not file.is_file():  # opening a pipe would wait for ever
            return None
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except (OSError, ValueError):
        return None
