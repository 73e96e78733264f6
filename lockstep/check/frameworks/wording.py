"""Choosing the words, or the default, of a framework."""

from typing import TypeVar

Choice = TypeVar("Choice")
TITLES = {"keras": "Keras", "torch": "PyTorch", "flax": "Flax"}
SAME_KEY = "Dropout gets the same random key at every step, so it always drops the same units."
POSSESSIVES = {"keras": "Keras'", "torch": "PyTorch's", "flax": "Flax's"}


def for_framework(framework: str, in_keras: Choice, in_torch: Choice, in_flax: Choice) -> Choice:
    """A hand-written network has PyTorch's."""
    return {"keras": in_keras, "flax": in_flax}.get(framework, in_torch)


def have_other_defaults(one: str, other: str) -> bool:
    return len({for_framework(each, *TITLES) for each in (one, other)}) > 1


def explain_unchecked_keys(name: str, error: str) -> str:
    reason = " ".join(error.split())
    return f"It was not checked that the dropout of {name} gets a new key at each step. {reason}"
