"""Formatting the parts of messages: lists, counts, suggestions and users' own text."""

import re
from difflib import get_close_matches


def suggest(word: str, choices: list[str], prefix: str = "") -> str:
    """The end of a message about a word that is not among the choices."""
    lowered = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), lowered, n=1, cutoff=0.7):
        return f"Did you mean {prefix}{lowered[close[0]]}?"
    return f"Choose from: {join_truncated([prefix + choice for choice in choices], most=60)}."


def join_truncated(names: list[str], most: int = 8) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most + 1 else ""
    return ", ".join(names[:most] if more else names) + more


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quote_text(text: str, longest: int = 40) -> str:
    """A user's text on one line, with nothing that a terminal would take for a command."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:longest])
    return f'"{shown}{"..." if len(text) > longest else ""}"'


def redact_quoted(line: str) -> str:
    """Blank out all that `quoted` has put into a line, even if it has quotes of its own."""
    return re.sub(r'".*"', '"..."', line)


def join_with_and(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
