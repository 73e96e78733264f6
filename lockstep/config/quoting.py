"""Paths, column names and labels as people type them, put in the quotes that Hydra needs."""

import re
from collections.abc import Iterable
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from lockstep.config.overrides import override_key

TEXTS = ("dataset.path", "dataset.target", "dataset.positive", "dataset.sheet", "split.group")
LISTS = tuple(f"dataset.{key}" for key in ("drop", "keep", "categorical", "numeric", "missing"))
PLAIN = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_/][\w./-]*", re.ASCII | re.IGNORECASE)
QUOTED = r"""(?:"[^"]*"|'[^']*')(?=\s*(?:,|$))"""
BRACKETED = r"\((?:[^()]|\([^()]*\))*\)|\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
ITEM = re.compile(rf"\s*({QUOTED}|(?:{BRACKETED}|[^,])+)")  # up to a comma outside those


def quote_override(override: str, sweep: bool) -> str:
    """In a sweep, commas part the values. Otherwise they part only the items of a list."""
    key, equals, value = override.partition("=")
    if not equals or override_key(override) not in TEXTS + LISTS or value.startswith("choice("):
        return override
    write = _text if override_key(override) in TEXTS else _list
    return f"{key}={','.join(map(write, _items(value) if sweep and value else [value]))}"


def make_override(key: str, value: Any) -> str:
    """From a value in Python. Text is quoted where a comma in it could make a sweep of it."""

    def written(item: Any) -> str:
        if isinstance(item, Iterable) and not isinstance(item, str):
            return f"[{','.join(map(written, item))}]"
        if item is None:
            return "null"
        text = str(item)
        if key not in TEXTS + LISTS or PLAIN.fullmatch(text):
            return text
        return f'"{text}"' if "'" in text else f"'{text}'"

    return f"{key}={written(value)}"


def quote_for_hydra(text: str) -> str:
    """Hydra takes it for neither a number nor an interpolation."""
    if PLAIN.fullmatch(text):
        return text
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(escaped, Quote.single).with_quotes()


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] in "'\"" and text[-1] == text[0] else text


def _text(value: str) -> str:
    return value if value == "null" else quote_for_hydra(unquoted(value))


def _list(value: str) -> str:
    inside = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return f"[{','.join(quote_for_hydra(unquoted(item)) for item in _items(inside))}]"


def _items(text: str) -> list[str]:
    return [item.strip() for item in ITEM.findall(text)]
