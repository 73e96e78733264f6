"""Measuring how each BatchNorm updates its running statistics."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lockstep.check.frameworks.model import Inputs, Model
from lockstep.check.frameworks.wording import for_framework
from lockstep.check.graph.views import View, Weights
from lockstep.check.ports.matching.state import State
from lockstep.check.report import Finding
from lockstep.check.side import Side, in_parallel
from lockstep.core import keras_defaults

DEFAULT_MOMENTUM = {"keras": keras_defaults.NORM_MOMENTUM, "torch": 0.1, "flax": 0.01}
MAX_COUNT = 50_000  # Over more values, float32 can't tell the biased variance from the unbiased.


class NormPair(NamedTuple):
    layer: str
    place: str | None
    mean: tuple[View, View]  # of A and of B
    variance: tuple[View, View]


class Update(NamedTuple):
    momentum: float  # the share of the new batch, as PyTorch counts it
    is_unbiased: bool | None  # None if that can't be told


def pairs(state: State) -> list[NormPair]:
    """Return the paired BatchNorms that use the batch's statistics, and keep running ones."""
    return [
        NormPair(
            own.name,
            own.place,
            (theirs.weights["mean"], own.weights["mean"]),
            (theirs.weights["variance"], own.weights["variance"]),
        )
        for own, theirs in state.partners.items()
        if all("mean" in n.weights and n.settings["batch_statistics"] for n in (own, theirs))
    ]


def compare(a: Side, b: Side, norms: list[NormPair]) -> list[Finding]:
    if not norms:
        return []
    calls = (partial(s.call, _measure, s.batches[0], norms, at) for at, s in enumerate((a, b)))
    return list(_findings(norms, in_parallel(*calls), [a.name, b.name], [a.framework, b.framework]))


def _measure(model: Model, inputs: Inputs, norms: list[NormPair], side: int) -> list[Update]:
    """Take one pass from running statistics of 0, so that what they become is the update alone."""
    before = model.get_weights()
    views = [view for norm in norms for view in (norm.mean[side], norm.variance[side])]
    model.set_weights(zeros := {view.variable: 0 * before[view.variable] for view in views})
    graph = model.trace(inputs, training=True)
    after: Weights = model.statistics_after(inputs)
    model.set_weights({name: before[name] for name in zeros})

    updates = []
    for norm in norms:
        key = norm.mean[side].key
        calls = [n for n in graph.nodes if "mean" in n.weights and n.weights["mean"].key == key]
        rows = [graph.values[n.inputs[0]].reshape(-1, norm.mean[side].size) for n in calls]
        mean, variance = (views[side].read(after) for views in (norm.mean, norm.variance))
        if len(rows) != 1:  # A shared norm is updated several times in one pass.
            updates.append(Update(np.nan, None))
            continue
        batch_mean, batch_variance = rows[0].mean(0, np.float64), rows[0].var(0, np.float64)
        momentum = float(mean @ batch_mean / (batch_mean @ batch_mean))
        excess = variance.sum() / (momentum * batch_variance.sum() or np.nan) - 1
        can_tell = len(rows[0]) < MAX_COUNT and np.isfinite(excess)
        is_unbiased = bool(excess > 0.5 / len(rows[0])) if can_tell else None
        updates.append(Update(float(f"{momentum:.4g}"), is_unbiased))
    return updates


def _findings(
    norms: list[NormPair], updates: list[list[Update]], names: list[str], frameworks: list[str]
) -> Iterator[Finding]:
    """Compare the measured updates. Each list has A's entry, and then B's."""
    (a, b), is_torch = names, frameworks[1] == "torch"
    whose = "Flax's" if "flax" in frameworks else "Keras'"
    for norm, theirs, own in zip(norms, *updates, strict=True):
        if abs(theirs.momentum - own.momentum) > 0:
            cause = (
                f"BatchNorm's momentum, as the share of the new batch, is {theirs.momentum:g} in "
                f"{a} and {own.momentum:g} in {b}. {whose} argument is 1 minus that share."
            )
            defaults = [DEFAULT_MOMENTUM[framework] for framework in frameworks]
            fix = f"In {b}, use momentum={theirs.momentum if is_torch else 1 - theirs.momentum:g}."
            kind = "convention" if [theirs.momentum, own.momentum] == defaults else "bug"
            yield Finding("update", norm.layer, cause, kind, fix, norm.place)
        if {theirs.is_unbiased, own.is_unbiased} == {True, False}:
            biased, unbiased = (b, a) if theirs.is_unbiased else (a, b)
            cause = (
                f"BatchNorm's running variance is the biased one in {biased}, and the unbiased one "
                f"in {unbiased}. That matters for small batches, and not for converted weights."
            )
            change = for_framework(
                frameworks[1],
                "add (1 - momentum) * variance / (n - 1) to its moving_variance",
                "subtract momentum * x.var(dim=0) / n from its running_var",
                "add (1 - momentum) * variance / (n - 1) to its running var",
            )
            fix = f"To remove even that, subclass the norm in {b}, and in training {change}."
            yield Finding("update", norm.layer, cause, "convention", fix, norm.place)
