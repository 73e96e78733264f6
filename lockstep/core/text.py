"""Formatting the parts of messages: lists, counts, suggestions and users' own text."""

import re
from difflib import get_close_matches


def suggest(word: str, choices: list[str], prefix: str = "") -> str:
    """Return a sentence that suggests the choice closest to `word`, or else lists the choices."""
    lowered = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), lowered, n=1, cutoff=0.7):
        return f"Did you mean {prefix}{lowered[close[0]]}?"
    return f"Choose from: {join_truncated([prefix + choice for choice in choices], limit=60)}."


def join_truncated(names: list[str], limit: int = 8) -> str:
    """Join names with commas. A long list is cut to `limit` names and ends in "and N more"."""
    more = f", and {len(names) - limit:,} more" if len(names) > limit + 1 else ""
    return ", ".join(names[:limit] if more else names) + more


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quote_text(text: str, limit: int = 40) -> str:
    """Quote a user's text on one line, shortened to `limit` and with control characters escaped."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:limit])
    return f'"{shown}{"..." if len(text) > limit else ""}"'


def redact_quoted(line: str) -> str:
    """Blank out everything that `quote_text` put into a line, even text that contains quotes."""
    return re.sub(r'".*"', '"..."', line)


def join_with_and(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
