"""Checks that a command can use a folder for its results. Nothing here creates the folder."""

import os
from pathlib import Path
from tempfile import TemporaryFile

from lockstep.errors import BadInput
from lockstep.results.storage.records import FORMAT_FILE, check_format


def is_results_folder(folder: Path) -> bool:
    return (folder / FORMAT_FILE).exists() or any(folder.glob("commands/*/command.json"))


def require_writable(results: Path) -> None:
    """Raise `BadInput` unless the folder, or its nearest existing parent, can be written to."""
    try:
        nearest = next(path for path in (results, *results.parents) if os.path.lexists(path))
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        cause = "it is a file" if os.path.isfile(results) else error.strerror  # noqa: PTH113
        raise BadInput(
            f"Can't write to the results folder {results}: {cause}. "
            "Choose another with results=FOLDER."
        ) from None


def require_no_foreign_files(results: Path) -> None:
    """Raise `BadInput` if training would replace or alter a file that Lockstep did not write."""
    # These are the only files with fixed names that are not just appended to.
    names = [FORMAT_FILE, "mlflow.lock", "mlflow.creating"]
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        names.append("mlflow.db")
    existing = [name for name in names if _has_content(results / name)]
    # This is checked last, since another command may be starting to use the folder right now.
    if existing and not is_results_folder(results):
        raise BadInput(
            f"{results} is not one of Lockstep's results folders, and training would change its "
            f"file {existing[0]}. Choose another folder with results=FOLDER."
        )
    check_format(results)


def _has_content(path: Path) -> bool:
    """Return whether this is a link or a non-empty file. `ui` may have left an empty lock."""
    try:
        return path.lstat().st_size > 0
    except OSError:
        return False
