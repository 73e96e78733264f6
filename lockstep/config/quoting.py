"""Quoting paths, column names and labels for Hydra, so that users can type them as they are."""

import re
from collections.abc import Iterable
from typing import Any

from lockstep.config.overrides import override_key, unquote

TEXT_KEYS = ("dataset.path", "dataset.target", "dataset.positive", "dataset.sheet", "split.group")
LIST_KEYS = tuple(f"dataset.{k}" for k in ("drop", "keep", "categorical", "numeric", "missing"))
PLAIN = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_/][\w./-]*", re.ASCII | re.IGNORECASE)
QUOTED = r"""(?:"[^"]*"|'[^']*')(?=\s*(?:,|$))"""
BRACKETED = r"\((?:[^()]|\([^()]*\))*\)|\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
ITEM = re.compile(rf"\s*({QUOTED}|(?:{BRACKETED}|[^,])+)")  # up to a comma outside of those


def quote_override(override: str, sweep: bool) -> str:
    """Return the override with its free text quoted. In a sweep, commas separate the values."""
    key, equals, value = override.partition("=")
    if not equals or override_key(key) not in TEXT_KEYS + LIST_KEYS or value.startswith("choice("):
        return override
    quote = _quote_text if override_key(key) in TEXT_KEYS else _quote_list
    return f"{key}={','.join(map(quote, _split_items(value) if sweep and value else [value]))}"


def make_override(key: str, value: Any) -> str:
    """Return `key=value` for a Python value. Text is quoted, so that a comma starts no sweep."""

    def format_value(item: Any) -> str:
        if isinstance(item, Iterable) and not isinstance(item, str):
            return f"[{','.join(map(format_value, item))}]"
        if item is None:
            return "null"
        text = str(item)
        if key not in TEXT_KEYS + LIST_KEYS or PLAIN.fullmatch(text):
            return text
        return f'"{text}"' if "'" in text else f"'{text}'"

    return f"{key}={format_value(value)}"


def quote_for_hydra(text: str) -> str:
    """Return the text in a form that Hydra reads as neither a number nor an interpolation."""
    if PLAIN.fullmatch(text):
        return text
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    text = re.sub(r"(\\+)(?='|\Z)", r"\1\1", text)  # backslashes are escapes only before a quote
    return "'" + text.replace("'", r"\'") + "'"


def _quote_text(value: str) -> str:
    return value if value == "null" else quote_for_hydra(unquote(value))


def _quote_list(value: str) -> str:
    inside = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return f"[{','.join(quote_for_hydra(unquote(item)) for item in _split_items(inside))}]"


def _split_items(text: str) -> list[str]:
    return [item.strip() for item in ITEM.findall(text)]
