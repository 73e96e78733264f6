"""How close is the same? Every tolerance of the comparison is here."""

import math
from collections.abc import Iterable

import numpy as np

from lockstep_spec import Array, State, Tensors

RUN = 1e-9  # over many steps: of the loss, or of the network's largest weight; at least of 1
# Far tighter, since a small error can stay under RUN in every interval and still part the runs.
INTERVAL = 1e-12  # the same, for a replayed interval to be spared the audit
GRADIENT = 1e-11  # in one step: of the loss, or of the network's largest gradient; at least of 1
UPDATE = 1e-12  # from the same gradients: of each tensor's largest entry, before or after

NUDGE = 1e-12  # relative, to find out whether a step stands on a kink
NUDGE_PAIRS = 8
NUDGE_FACTOR = 4

# TensorFlow flushes numbers below 2e-308 to zero, and NumPy doesn't. Dead units' moments get there.
UNDERFLOW = 1e-290


def largest(arrays: Iterable[Array | float]) -> float:
    """The largest finite magnitude. Infinity must not stretch a tolerance."""
    return max(
        (float(np.max(np.abs(a), initial=0, where=np.isfinite(a))) for a in arrays), default=0
    )


def gap(a: Array | float | None, b: Array | float | None) -> float:
    """The largest difference, element by element. NaN is infinitely far from everything."""
    if a is None or b is None or np.shape(a) != np.shape(b):
        return math.inf
    with np.errstate(invalid="ignore", over="ignore"):
        difference = float(np.max(np.abs(np.subtract(a, b, dtype=np.float64)), initial=0))
    return math.inf if math.isnan(difference) else difference


def gaps(a: Tensors, b: Tensors) -> dict[str, float]:
    return {name: gap(a.get(name), b.get(name)) for name in a | b}


def weight_gap(a: Tensors, b: Tensors) -> float:
    if a.keys() != b.keys() or any(a[name].shape != b[name].shape for name in a):
        return math.inf
    return gap(_joined(a.values()), _joined(b[name] for name in a))


def _joined(tensors: Iterable[Array]) -> Array:
    return np.concatenate([[], *tensors], axis=None)


def values_match(a: Array, b: Array | None, within: float = RUN) -> bool:
    return gap(a, b) <= within * max(1, largest([a]))


def weight_limit(weights: Tensors, within: float = RUN) -> float:
    return within * max(1, largest([_joined(weights.values())]))


def weights_match(a: Tensors, b: Tensors, within: float = RUN) -> bool:
    return weight_gap(a, b) <= weight_limit(a, within)


def models_match(a: State, b: State, within: float = RUN) -> bool:
    """A running variance can be huge, so each statistic has a limit of its own."""
    return weights_match(a.weights, b.weights, within) and all(
        values_match(ours, b.statistics.get(name), within) for name, ours in a.statistics.items()
    )


def losses_match(a: Array, b: Array, within: float = RUN) -> bool:
    if a.shape != b.shape or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return False
    return bool(np.all(np.abs(a - b) <= within * np.maximum(1, np.abs(a))))


def moments_match(a: State, b: State) -> bool:
    """Moments are often far below 1, so each kind is held to its own largest entry."""
    return all(
        weight_gap(tensors, b.moments[moment]) <= RUN * largest(tensors.values()) + UNDERFLOW
        for moment, tensors in a.moments.items()
    )
