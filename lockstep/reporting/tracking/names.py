"""Names and other text, in a form that every MLflow store and file system takes."""

import hashlib
import re

MAX_EXPERIMENT_NAME = 240  # of the column's 256 characters, which leaves room for a suffix
MAX_FOLDER_NAME = 60  # PostgreSQL and MySQL hold 200 characters of a run's whole artifact path


def escape_for_store(text: str) -> str:
    """Escape NUL, and the bytes of a file's name that are not UTF-8, as in `caf\\xe9.csv`."""
    text = re.sub("[\0\udc80-\udcff]", lambda found: f"\\x{ord(found[0]) % 256:02x}", text)
    return text.encode(errors="backslashreplace").decode()


def experiment_name(dataset: str) -> str:
    if dataset == "Default":  # MLflow's own experiment keeps its artifacts elsewhere
        return "Default table"
    return _shortened(escape_for_store(dataset), MAX_EXPERIMENT_NAME)


def folder_name(experiment: str) -> str:
    """Return the name of the folder for an experiment's artifacts. Four bytes hold any letter."""
    return _shortened(re.sub(r"[^\w -]", "_", experiment), MAX_FOLDER_NAME)


def _shortened(name: str, limit: int) -> str:
    """A long name ends in a hash, so that two with the same beginning stay apart."""
    if len(name) <= limit:
        return name
    return f"{name[: limit - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
