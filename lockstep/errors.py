"""The failures that users are told about in a sentence, without a traceback."""

from difflib import get_close_matches


class LockstepError(Exception):
    status = 1


class BadInput(LockstepError):
    """The command, the config or the data can't be used as given."""

    status = 2


class WorkerFailed(LockstepError):
    """An implementation raised an exception, or its process died."""


def suggestion(word: str, choices: list[str], prefix: str = "") -> str:
    """The end of a message about a word that is not among the choices."""
    if close := get_close_matches(word, choices, n=1, cutoff=0.7):
        return f"Did you mean {prefix}{close[0]}?"
    return f"Choose from: {', '.join(prefix + choice for choice in choices)}."
