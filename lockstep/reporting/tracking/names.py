"""Converting names and other text to a form that every MLflow store and file system accepts."""

import hashlib
import re

MAX_TAG_LENGTH = 5000
MAX_EXPERIMENT_NAME = 240  # the column holds 256 characters; this leaves room for a suffix
# PostgreSQL and MySQL allow 200 characters for a whole artifact path, and file systems allow 255
# bytes for a name, where one character can take four.
MAX_FOLDER_NAME = 60


def escape_for_store(text: str, max_length: int | None = None) -> str:
    """Escape NUL and a file name's non-UTF-8 bytes, as in `caf\\xe9.csv`, then cut to length."""
    text = re.sub("[\0\udc80-\udcff]", lambda match: f"\\x{ord(match[0]) % 256:02x}", text)
    return text.encode(errors="backslashreplace").decode()[:max_length]


def experiment_name(dataset: str) -> str:
    if dataset == "Default":  # MLflow's built-in experiment has another artifact location
        return "Default table"
    return _shorten(escape_for_store(dataset), MAX_EXPERIMENT_NAME)


def folder_name(experiment: str) -> str:
    """Return the name of the folder for an experiment's artifacts."""
    return _shorten(re.sub(r"[^\w -]", "_", experiment), MAX_FOLDER_NAME)


def _shorten(name: str, limit: int) -> str:
    """Cut a long name and end it with a hash, so that names with the same start stay distinct."""
    if len(name) <= limit:
        return name
    return f"{name[: limit - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
