"""Whether a command can use a folder for its results. Nothing here creates the folder."""

import os
from pathlib import Path
from tempfile import TemporaryFile

from lockstep.errors import BadInput
from lockstep.results.storage.records import FORMAT_FILE, check_format


def is_results_folder(folder: Path) -> bool:
    return (folder / FORMAT_FILE).exists() or any(folder.glob("commands/*/command.json"))


def require_writable(results: Path) -> None:
    try:
        nearest = next(each for each in (results, *results.parents) if os.path.lexists(each))
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        cause = "it is a file" if os.path.isfile(results) else error.strerror  # noqa: PTH113
        raise BadInput(
            f"Can't write to the results folder {results}: {cause}. "
            "Choose another with results=FOLDER."
        ) from None


def require_no_foreign_files(results: Path) -> None:
    """Raise `BadInput` if training would replace or alter a file that Lockstep did not write.

    The files listed here are the only ones with fixed names that are not just appended to.
    """
    names = [FORMAT_FILE, "mlflow.lock", "mlflow.creating"]
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        names.append("mlflow.db")
    taken = [name for name in names if _has_content(results / name)]
    # This is asked last, since another command may be starting to use the folder right now.
    if taken and not is_results_folder(results):
        raise BadInput(
            f"{results} is not one of Lockstep's results folders, and training would change its "
            f"file {taken[0]}. Choose another folder with results=FOLDER."
        )
    check_format(results)


def _has_content(path: Path) -> bool:
    """A link counts. An empty file doesn't, since `ui` may have left its lock there."""
    try:
        return path.lstat().st_size > 0
    except OSError:
        return False
