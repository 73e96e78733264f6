"""Finding the fewest changes to B's rule that give A's updates."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from lockstep.check.graph.views import Tensor
from lockstep.check.training.record import NEUTRAL_SETTINGS
from lockstep.check.training.rule import Rule, train

TOLERANCE = 1e-4  # of the largest update of a sample in a step
SETTING_TOLERANCE = 2e-5  # Keras computes its schedules in float32
MAX_EQUIVALENT = 3  # the most changes that are searched for cancelling each other
DECAYS = ("coupled_decay", "decoupled_decay")
FORMULA_SETTINGS = [name for name in NEUTRAL_SETTINGS if name not in ("lr", *DECAYS)]
# What can differ, with the fields and settings of a rule that it stands for.
ASPECTS = {
    "optimizer": ("optimizer", "eps_placement", "rate_inside", *FORMULA_SETTINGS),
    "decay": (*DECAYS, "l2"),
    **{name: (name,) for name in ("scale", "lr", "l1", "accumulation", "clipping")},
    **{name: (name,) for name in (*FORMULA_SETTINGS, "eps_placement", "rate_inside")},
}


def needed_changes(a: Rule, b: Rule, gradients: Tensor, weights: Tensor) -> list[str]:
    """Return the `ASPECTS` that B has to take from A, leaving out those that cancel out."""
    names = [name for name, parts in ASPECTS.items() if any(_differs(a, b, p) for p in parts)]
    if a.optimizer == b.optimizer:
        names = [name for name in names if name != "optimizer"]
    else:
        names = [name for name in names if name not in ASPECTS["optimizer"][1:]]
    if not names:
        return []
    expected = np.array(list(train(a, gradients, weights)))
    allowed = TOLERANCE * np.abs(expected).max(2, keepdims=True)

    def matches(kept: set[str]) -> bool:
        """Return whether A's rule gives its own updates with these aspects of B's."""
        found = train(_taking(a, b, kept), gradients, weights)
        steps = zip(found, expected, allowed, strict=True)
        return all((np.abs(one - other) <= gap).all() for one, other, gap in steps)

    if matches(set(names)):
        return []
    harmless: set[str] = set()
    for count in range(1, MAX_EQUIVALENT + 1):
        for group in combinations(names, count):
            if harmless.isdisjoint(group) and matches(harmless.union(group)):
                harmless.update(group)
    return [name for name in names if name not in harmless]


def unequal(of_a: Any, of_b: Any) -> Tensor:
    """Return where two settings differ by more than float32's round-off."""
    floor = 0.01 * np.abs(of_a).max()
    return np.abs(of_a - of_b) > SETTING_TOLERANCE * (np.abs(of_a) + floor)


def _differs(a: Rule, b: Rule, name: str) -> bool:
    of_a, of_b = _get(a, name), _get(b, name)
    return bool(unequal(of_a, of_b).any() if isinstance(of_a, np.ndarray | float) else of_a != of_b)


def _get(rule: Rule, name: str) -> Any:
    return rule.settings[name] if name in rule.settings else getattr(rule, name)


def _taking(rule: Rule, other: Rule, aspects: set[str]) -> Rule:
    parts = {part for name in aspects for part in ASPECTS[name] if _differs(rule, other, part)}
    settings = {name: _get(other if name in parts else rule, name) for name in rule.settings}
    fields = {name: _get(other, name) for name in parts - set(settings)}
    return replace(rule, settings=settings, **fields)
