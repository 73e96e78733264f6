"""Validate the NETWORK dict of a checked file. An autograder has only NumPy, so no pydantic."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from lockstep.core.text import suggest
from lockstep.errors import BadInput


class Rule(NamedTuple):
    """What a key accepts. Its value is converted first, and then tested."""

    expected: str
    convert: Callable[[Any], Any]
    accepts: Callable[[Any], bool] = lambda value: True


def read_network(declared: Any) -> dict[str, Any]:
    """Return NETWORK with its values converted, and without the optional keys that are None."""
    network = _read("NETWORK", declared, NETWORK_RULES, required=("sizes", "loss", "optimizer"))
    optimizer = _read('NETWORK["optimizer"]', network["optimizer"], OPTIMIZER_RULES, ("name",))
    return network | {"optimizer": optimizer}


def _read(name: str, given: Any, rules: dict[str, Rule], required: Iterable[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise BadInput(f"{name} should be a dict. See check --template numpy.")
    for key in given:
        if key not in rules:
            raise BadInput(f'{name}["{key}"] is not known. {suggest(str(key), list(rules))}')
    for key in required:
        if given.get(key) is None:
            raise BadInput(f'{name}["{key}"] is missing. It should be {rules[key].expected}.')
    return {
        key: _checked(f'{name}["{key}"]', value, rules[key])
        for key, value in given.items()
        if value is not None or key == "bias"  # None might mean "no bias" as well as "the default"
    }


def _checked(name: str, value: Any, rule: Rule) -> Any:
    with suppress(TypeError, ValueError, OverflowError):
        if rule.accepts(converted := rule.convert(value)):
            return converted
    raise BadInput(f"{name}: expected {rule.expected}, but got {value!r:.60}.")


def _integer(value: Any) -> int:
    if int(value) != float(value):
        raise ValueError(value)
    return int(value)


def _list_of(convert: Callable[[Any], Any], values: Any) -> list[Any]:
    if isinstance(values, str | bytes | Mapping):
        raise TypeError(values)
    return [convert(value) for value in values]


def _one_of(*names: str) -> Rule:
    return Rule(f"one of {', '.join(names)}", str, names.__contains__)


POSITIVE = Rule("a number above 0", float, lambda value: value > 0)
FRACTION = Rule("a number from 0 to below 1", float, lambda value: 0 <= value < 1)
OPTIMIZER_RULES = {
    "name": _one_of("sgd", "momentum", "nesterov", "rmsprop", "adam", "adamw"),
    "lr": POSITIVE,
    "momentum": FRACTION,
    "beta1": FRACTION,
    "beta2": FRACTION,
    "rho": FRACTION,
    "eps": POSITIVE,
    "weight_decay": Rule("a number of 0 or more", float, lambda value: value >= 0),
}
NETWORK_RULES = {
    "sizes": Rule(
        "a list of two or more positive integers",
        lambda sizes: _list_of(_integer, sizes),
        lambda sizes: len(sizes) >= 2 and min(sizes) > 0,
    ),
    "activation": Rule(
        "a name, or a list of names",
        lambda names: names if isinstance(names, str) else _list_of(str, names),
    ),
    "loss": _one_of("crossentropy", "binary_crossentropy", "mse", "mae", "huber"),
    "optimizer": Rule("a dict", lambda settings: settings),
    "output": Rule("the name of an activation", str),
    "bias": Rule("True or False", _integer, lambda value: value in (0, 1)),
    "rows": Rule("a positive integer", _integer, lambda rows: rows > 0),
}
