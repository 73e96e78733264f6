"""The failures that users are told about in a sentence, without a traceback."""

import sys
from functools import cache
from pathlib import Path


class LockstepError(Exception):
    status = 1


class BadInput(LockstepError):
    """The command, the config or the data can't be used as given."""

    status = 2


class WorkerFailed(LockstepError):
    """An implementation raised an exception, or its process died."""


@cache
def warn(message: str) -> None:
    """At once, and only once."""
    print(f"warning: {message}", file=sys.stderr, flush=True)


def disk_error(error: OSError, results: Path) -> LockstepError:
    """A failed write doesn't always name its file."""
    return LockstepError(
        f"{error.strerror or error}: {error.filename or results}. Finished training is kept."
    )


def root_cause(error: BaseException) -> str:
    """The first failure behind an error, without the wrappers that libraries add."""
    while not error.__suppress_context__ or error.__cause__:
        if (earlier := error.__cause__ or error.__context__) is None:
            break
        error = earlier
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")[:300]
