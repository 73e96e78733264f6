"""Telling which argument of a Flax module sets its mode."""

import re
from collections.abc import Mapping
from inspect import Parameter

# The usual words for a model's mode, with the value that each has in training.
MODES = dict.fromkeys(("train", "training"), True) | dict.fromkeys(
    (
        *("deterministic", "running average", "inference"),
        *("eval", "evaluation", "evaluating", "test", "testing"),
    ),
    False,
)
FILLERS = ("is", "on", "in", "for", "use", "mode", "phase", "flag")


def value_in_training(name: str) -> bool | None:
    """Return None unless the name says nothing but a mode: `on_train` does, `train_head` not."""
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name))
    return MODES.get(" ".join(word for word in words if word not in FILLERS))


def mode_arguments(parameters: Mapping[str, Parameter], training: bool) -> dict[str, bool]:
    return {
        name: value == training
        for name, each in parameters.items()
        if (value := value_in_training(name)) is not None
        and (each.default is each.empty or isinstance(each.default, bool | None))
    }
