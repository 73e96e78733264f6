"""A known mistake or convention, and the networks that can have it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from lockstep.check.handwritten.config import LayerConfig, ReferenceConfig


class Variation(NamedTuple):
    kind: Literal["bug", "convention"]
    cause: str  # a template, in which {activation} and the config's fields are filled in
    fix: str
    formula: Any
    applies: Callable[[ReferenceConfig, LayerConfig], Any]


def bug(cause: str, fix: str, formula: Any, applies: Any = lambda *_: True) -> Variation:
    return Variation("bug", cause, fix, formula, applies)


def convention(cause: str, fix: str, formula: Any, applies: Any = lambda *_: True) -> Variation:
    return Variation("convention", cause, fix, formula, applies)


def is_square(_: ReferenceConfig, layer: LayerConfig) -> bool:
    return layer.inputs == layer.outputs > 1


def has_activation(*names: str) -> Callable[[ReferenceConfig, LayerConfig], bool]:
    return lambda _, layer: layer.activation in names


def has_loss(*names: str) -> Callable[[ReferenceConfig, LayerConfig], bool]:
    return lambda config, _: config.loss in names


def has_optimizer(*names: str) -> Callable[[ReferenceConfig, LayerConfig], bool]:
    return lambda config, _: config.optimizer in names
