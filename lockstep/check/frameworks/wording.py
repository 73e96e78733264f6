"""Choosing the words, or the default, of a framework."""

from typing import TypeVar

Choice = TypeVar("Choice")
TITLES = {"keras": "Keras", "torch": "PyTorch", "flax": "Flax"}
POSSESSIVES = {"keras": "Keras'", "torch": "PyTorch's", "flax": "Flax's"}


def for_framework(framework: str, in_keras: Choice, in_torch: Choice, in_flax: Choice) -> Choice:
    """A hand-written network has PyTorch's."""
    return {"keras": in_keras, "flax": in_flax}.get(framework, in_torch)


def have_other_defaults(one: str, other: str) -> bool:
    return len({for_framework(each, *TITLES) for each in (one, other)}) > 1
