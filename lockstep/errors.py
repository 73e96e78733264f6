"""Errors and warnings that users see as a short message, without a traceback."""

import sys
from functools import cache
from pathlib import Path


class LockstepError(Exception):
    status = 1  # the command's exit status


class BadInput(LockstepError):
    """The command, the config or the data can't be used as given."""

    status = 2


class WorkerFailed(LockstepError):
    """An implementation raised an exception, or its process died."""


class StoreError(LockstepError):
    """The MLflow store as a whole can't be used. The arguments are its name and the cause."""

    def __str__(self) -> str:
        return "{} can't be used: {}.".format(*self.args)


@cache
def warn(message: str) -> None:
    """Print a warning to standard error right away, unless it has been printed before."""
    print(f"warning: {message}", file=sys.stderr, flush=True)


def disk_error(error: OSError, results: Path) -> LockstepError:
    """Return the error to show for a failed write. It names `results` if `error` names no file."""
    cause, path = error.strerror or error, error.filename or results
    return LockstepError(f"{cause}: {path}. The trials that had finished are still saved.")


def root_cause(error: BaseException) -> str:
    """Return the first sentence of the original exception in a chain that libraries wrapped."""
    while not error.__suppress_context__ or error.__cause__:
        if (earlier := error.__cause__ or error.__context__) is None:
            break
        error = earlier
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")[:300]
