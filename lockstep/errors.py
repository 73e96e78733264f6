"""The failures that users are told about in a sentence, without a traceback."""

import re
import sys
from difflib import get_close_matches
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


def first_cause(error: BaseException) -> str:
    """The first failure behind an error, without the wrappers that libraries add."""
    while not error.__suppress_context__ or error.__cause__:
        if (earlier := error.__cause__ or error.__context__) is None:
            break
        error = earlier
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")[:300]


def suggestion(word: str, choices: list[str], prefix: str = "") -> str:
    """The end of a message about a word that is not among the choices."""
    lowered = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), lowered, n=1, cutoff=0.7):
        return f"Did you mean {prefix}{lowered[close[0]]}?"
    return f"Choose from: {some_of([prefix + choice for choice in choices], most=60)}."


def some_of(names: list[str], most: int = 8) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most + 1 else ""
    return ", ".join(names[:most] if more else names) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str, longest: int = 40) -> str:
    """A user's text on one line, with nothing that a terminal would take for a command."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:longest])
    return f'"{shown}{"..." if len(text) > longest else ""}"'


def without_quoted(line: str) -> str:
    """Blank out all that `quoted` has put into a line, even if it has quotes of its own."""
    return re.sub(r'".*"', '"..."', line)
