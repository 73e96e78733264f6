"""A known mistake or convention, and the networks that can have it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from lockstep.check.handwritten.config import Layer, ReferenceConfig


class Variation(NamedTuple):
    kind: Literal["bug", "convention"]
    cause: str  # {activation} and the recipe's other fields are filled in
    fix: str
    formula: Any
    applies: Callable[[ReferenceConfig, Layer], Any]


def bug(cause: str, fix: str, formula: Any, applies: Any = lambda *_: True) -> Variation:
    return Variation("bug", cause, fix, formula, applies)


def convention(cause: str, fix: str, formula: Any, applies: Any = lambda *_: True) -> Variation:
    return Variation("convention", cause, fix, formula, applies)


def is_square(_: ReferenceConfig, layer: Layer) -> bool:
    return layer.inputs == layer.outputs > 1


def activated_by(*names: str) -> Callable[[ReferenceConfig, Layer], bool]:
    return lambda _, layer: layer.activation in names


def has_loss(*names: str) -> Callable[[ReferenceConfig, Layer], bool]:
    return lambda recipe, _: recipe.loss in names


def optimized_by(*names: str) -> Callable[[ReferenceConfig, Layer], bool]:
    return lambda recipe, _: recipe.optimizer in names
