"""Checksums, which show whether a trial's files are still as they were written."""

import hashlib
from pathlib import Path
from typing import Any

from lockstep.results.storage.records import READ_ERRORS, read_record, write_record

CHECKSUMS = "checksums.json"
MAX_BYTES_ALWAYS_HASHED = 2**20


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
    """Return whether every recorded file is still there and unchanged."""
    try:
        files = dict(read_record(folder / CHECKSUMS)["files"])
        return all(_is_unchanged(folder / name, saved) for name, saved in files.items())
    except READ_ERRORS:
        return False


def _is_unchanged(file: Path, saved: dict[str, Any]) -> bool:
    stat = file.stat()
    if stat.st_size != saved["bytes"]:
        return False
    if stat.st_size > MAX_BYTES_ALWAYS_HASHED and stat.st_mtime_ns == saved["modified_ns"]:
        return True  # for speed, a large file is hashed only if its modification time changed
    return file_sha256(file) == saved["sha256"]


def file_sha256(file: Path) -> str | None:
    """Return the hash of a file's content, or None if it is not a regular file that can be read."""
    try:
        if not file.is_file():  # opening a pipe would block
            return None
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except (OSError, ValueError):
        return None
