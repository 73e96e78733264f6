"""Comparing runs by their stored results alone, which needs no framework."""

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
)
from lockstep_spec import State


class WeightGaps(NamedTuple):
    """How far a run's weights were from another's, at each checkpoint that both have."""

    to: str  # the other run's implementation
    by_step: dict[int, float]


def all_match(histories: Iterable[History]) -> bool:
    """Return whether every pair of runs has the same losses, states, outputs and curves."""
    return all(
        losses_match(a.losses, b.losses)
        and [state.step for state in a.checkpoints] == [state.step for state in b.checkpoints]
        and all(map(models_match, a.checkpoints, b.checkpoints))
        and all(map(moments_match, a.checkpoints, b.checkpoints))
        and models_match(final_model_state(a), final_model_state(b))
        and values_match(a.validation_outputs, b.validation_outputs)
        and values_match(a.test_outputs, b.test_outputs)
        and values_match(a.grid_outputs, b.grid_outputs)
        and all(values_match(curve, b.curves[name]) for name, curve in a.curves.items())
        for a, b in combinations(histories, 2)
    )


def largest_weight_gap(histories: Iterable[History]) -> float:
    pairs = combinations(histories, 2)
    return max((gap for a, b in pairs for gap in _gaps_by_step(a, b).values()), default=0.0)


def weight_gaps(histories: dict[str, History]) -> dict[str, WeightGaps]:
    """Return each run's weight gaps to the first run, and the first run's to the second."""
    names = list(histories)
    if len(names) < 2 or not histories[names[0]].checkpoints:
        return {}
    partners = dict.fromkeys(names, names[0]) | {names[0]: names[1]}
    return {
        name: WeightGaps(partner, _gaps_by_step(histories[name], histories[partner]))
        for name, partner in partners.items()
    }


def final_model_state(history: History) -> State:
    """Return the weights and statistics that a run saved, which also gave its outputs."""
    weights = dict(history.weights)
    statistics = {name: weights.pop(name) for name in history.checkpoints[0].statistics}
    return State(0, weights, {}, statistics)


def _gaps_by_step(a: History, b: History) -> dict[int, float]:
    """Return the weight gap at each checkpoint after step 0 that both runs have."""
    b_weights = {state.step: state.weights for state in b.checkpoints}
    return {
        state.step: weight_gap(state.weights, b_weights[state.step])
        for state in a.checkpoints[1:]
        if state.step in b_weights
    }
