"""What the run folders alone can say. No framework is needed here."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from lockstep.training.history import History
from lockstep.verdict.tolerance import (
    losses_match,
    models_match,
    moments_match,
    values_match,
    weight_gap,
    weight_limit,
)
from lockstep_spec import State


class WeightGaps(NamedTuple):
    """How far a run's weights were from another's, at each checkpoint that both have."""

    to: str
    by_step: dict[int, float]


def all_match(histories: Iterable[History]) -> bool:
    return all(_match(a, b) for a, b in combinations(histories, 2))


def largest_weight_gap(histories: Iterable[History]) -> float:
    pairs = combinations(histories, 2)
    return max((gap for a, b in pairs for gap in _gaps_by_step(a, b).values()), default=0.0)


def weight_gaps(histories: dict[str, History]) -> dict[str, WeightGaps]:
    """Each run against the first, and the first against the second."""
    names = list(histories)
    if len(names) < 2 or not histories[names[0]].checkpoints:
        return {}
    partners = dict.fromkeys(names, names[0]) | {names[0]: names[1]}
    return {
        name: WeightGaps(partner, _gaps_by_step(histories[name], histories[partner]))
        for name, partner in partners.items()
    }


def weight_limits(history: History) -> dict[int, float]:
    return {state.step: weight_limit(state.weights) for state in history.checkpoints}


def final_model_state(history: History) -> State:
    """Return the weights that gave a run's outputs, and its model."""
    weights = dict(history.weights)
    statistics = {name: weights.pop(name) for name in history.checkpoints[0].statistics}
    return State(0, weights, {}, statistics)


def _match(a: History, b: History) -> bool:
    return (
        losses_match(a.losses, b.losses)
        and [state.step for state in a.checkpoints] == [state.step for state in b.checkpoints]
        and all(
            models_match(ours, theirs) and moments_match(ours, theirs)
            for ours, theirs in zip(a.checkpoints, b.checkpoints, strict=True)
        )
        and models_match(final_model_state(a), final_model_state(b))
        and values_match(a.validation_outputs, b.validation_outputs)
        and values_match(a.test_outputs, b.test_outputs)
        and values_match(a.grid_outputs, b.grid_outputs)
        and all(values_match(curve, b.curves[name]) for name, curve in a.curves.items())
    )


def _gaps_by_step(a: History, b: History) -> dict[int, float]:
    theirs = {state.step: state.weights for state in b.checkpoints}
    return {
        state.step: weight_gap(state.weights, theirs[state.step])
        for state in a.checkpoints[1:]
        if state.step in theirs
    }
