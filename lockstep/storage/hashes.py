"""Telling whether a file still has the content that it had."""

import hashlib
from pathlib import Path


def sha256_of(file: Path) -> str | None:
    """Return the hash of a file's content, or None if it is not a regular file that can be read."""
    try:
        if not file.is_file():  # opening a pipe would wait for ever
            return None
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except (OSError, ValueError):
        return None
