"""Quoting paths, column names and labels for Hydra, so that users can type them as they are."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from lockstep.config.overrides import override_key, unquote

TEXT_KEYS = (
    *(f"dataset.{k}" for k in ("path", "target", "positive", "sheet", "text")),
    "split.group",
)
LIST_KEYS = tuple(f"dataset.{k}" for k in ("drop", "keep", "categorical", "numeric", "missing"))
PLAIN = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z_/][\w./-]*", re.ASCII | re.IGNORECASE)
QUOTED = r"""(?:"[^"]*"|'[^']*')(?=\s*(?:,|$))"""
INTERPOLATION = r"\$\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
BRACKETED = rf"\((?:[^()]|\([^()]*\))*\)|\[(?:[^\[\]]|\[[^\[\]]*\])*\]|{INTERPOLATION}"
ITEM = re.compile(rf"\s*({QUOTED}|(?:{BRACKETED}|[^,])+)")  # up to a comma outside of those
# A file or a column may be named ${x}, but hardly like a call of one of Hydra's resolvers.
RESOLVER_CALL = re.compile(rf"(\\*(?=\$\{{\s*(?:hydra|now|oc\.[\w.]+)\s*:){INTERPOLATION})")


def quote_override(override: str, sweep: bool) -> str:
    """Return the override with its free text quoted. In a sweep, commas separate the values."""
    key, equals, value = override.partition("=")
    quote = _quoting_function(override_key(key))
    if not equals or not quote or value.startswith("choice("):
        return override
    return f"{key}={','.join(map(quote, _split_items(value) if sweep and value else [value]))}"


def make_override(key: str, value: Any) -> str:
    """Return `key=value` for a Python value. Text is quoted, so that a comma starts no sweep."""

    def format_value(item: Any) -> str:
        if isinstance(item, Mapping):  # such as an entry of model.layers
            return f"{{{','.join(f'{name}:{format_value(item[name])}' for name in item)}}}"
        if isinstance(item, Iterable) and not isinstance(item, str):
            return f"[{','.join(map(format_value, item))}]"
        if item is None:
            return "null"
        text = str(item)
        if not _quoting_function(override_key(key)) or PLAIN.fullmatch(text):
            return text
        return f'"{text}"' if "'" in text else f"'{text}'"

    return f"{key}={format_value(value)}"


def make_overrides(values: Mapping[Any, Any]) -> list[str]:
    """Return an override for each value in a dict or a `DictConfig`, which may be nested."""
    return list(_nested_overrides(values, ""))


def quote_for_hydra(text: str) -> str:
    """Return the text in a form that Hydra reads as neither a number nor an interpolation."""
    return _add_quotes(_escape_interpolations(text))


def _nested_overrides(values: Mapping[Any, Any], prefix: str) -> Iterator[str]:
    for name, value in values.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            yield from _nested_overrides(value, f"{key}.")
        elif key.startswith("tags."):  # a preset may or may not have the tag already
            yield make_override(f"++{key}", value)
        else:  # an optimizer's name decides which other keys it has, so it chooses the group
            yield make_override("optimizer" if prefix and key == "optimizer.name" else key, value)


def _quoting_function(key: str) -> Callable[[str], str] | None:
    """Return the function that quotes this key's values, or None if it takes no free text."""
    if key in TEXT_KEYS:
        return lambda value: value if value == "null" else _quote_name(value)
    if key in ("name", "mlflow_experiment"):
        return lambda value: value if value == "null" else _quote_label(value)
    if key.startswith("tags."):
        return _quote_label
    return _quote_list if key in LIST_KEYS else None


def _quote_label(value: str) -> str:
    """Quote a label, in which every interpolation applies."""
    return _add_quotes(unquote(value))


def _quote_name(value: str) -> str:
    """Quote a path or a column's name, in which only the calls of resolvers apply."""
    parts = RESOLVER_CALL.split(unquote(value))
    parts[::2] = map(_escape_interpolations, parts[::2])
    return _add_quotes("".join(parts))


def _quote_list(value: str) -> str:
    inside = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return f"[{','.join(map(_quote_name, _split_items(inside)))}]"


def _escape_interpolations(text: str) -> str:
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _add_quotes(text: str) -> str:
    if PLAIN.fullmatch(text):
        return text
    # Hydra also reads each override as an interpolation, where \' would be a mistake.
    mark = '"' if "${" in text and "'" in text and '"' not in text else "'"
    text = re.sub(rf"(\\+)(?={mark}|\Z)", r"\1\1", text)  # backslashes escape only before a quote
    return mark + text.replace(mark, f"\\{mark}") + mark


def _split_items(text: str) -> list[str]:
    return [item.strip() for item in ITEM.findall(text)]
