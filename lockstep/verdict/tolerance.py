"""How close is the same? Every tolerance of the comparison is here."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lockstep_spec import Array, Optimizer, State, Tensors
from lockstep_spec.spec import Precision

# For `agree`, over a whole run: of the loss, or of the network's largest weight, and at least of 1.
RUN = 1e-9
# A gradient that has converged to nothing leaves moments of pure round-off, which is below this.
MOMENT_FLOOR = 1e-12


class Tolerances(NamedTuple):
    """How much the audit puts down to round-off, in one precision."""

    # Like RUN, for an interval between checkpoints to be spared the audit of each step. It is far
    # tighter, since a small error can stay under RUN in every interval and still part the runs.
    interval: float
    moments: float  # the same, of the largest moment of each kind
    gradient: float  # in one step: of the loss, or of the largest gradient, and at least of 1
    update: float  # from the same gradients: of each tensor's largest entry, before or after
    prediction: float  # from the same weights: of the largest output, and at least of 1
    nudge: float  # relative, to find out how far round-off can move a result
    underflow: float  # TensorFlow flushes the smallest numbers to zero, and NumPy doesn't


TOLERANCES: dict[Precision, Tolerances] = {
    "float64": Tolerances(1e-12, RUN, 1e-11, 1e-12, RUN, 1e-12, 1e-290),
    "float32": Tolerances(1e-5, 1e-4, 1e-5, 5e-7, 1e-5, 1e-6, 1e-30),
}
FLOAT64 = TOLERANCES["float64"]
# In float32 each gradient is held to its own size, but to no less than either of these.
SMALLEST_GRADIENT_SHARE = 0.01  # of the network's largest gradient
SMALLEST_GRADIENT = 1e-6
SATURATED = 4  # That holds only in steps in which no layer gives a larger value than this.

NUDGE_PAIRS = 8
NUDGE_FACTOR = 4  # a difference is round-off if it is within this many times a nudge's effect
INTERVAL_NUDGE_FACTOR = 1000  # the same after many steps, where chance plays a larger part
# A right formula may be noisy where the checker's is exact, as PyTorch's LayerNorm is on one unit.
# Its own noise excuses it only this far, or a noisy implementation could excuse anything.
OWN_NOISE = 1e-6


def rounding_of_constants(optimizer: Optimizer, precision: Precision) -> float:
    """Return the share of an update that can be lost by rounding the optimizer's constants.

    In float32, 1 - 0.999 keeps only four digits. In float64 the loss is too small to matter.
    """
    if precision == "float64":
        return 0.0
    rates = {"adam": optimizer.beta2, "adamw": optimizer.beta2, "rmsprop": optimizer.rho}
    slowest = max(rates.get(optimizer.name, 0), optimizer.beta1 * ("mean" in optimizer.moments))
    return 2 * float(np.finfo(precision).eps) / (1 - slowest)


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


def moments_match(a: State, b: State, within: float = RUN) -> bool:
    """Moments are often far below 1, so each kind is held to its own largest entry."""
    if a.moments.keys() != b.moments.keys():
        return False
    pairs = ((_like_gradients(a, kind), _like_gradients(b, kind)) for kind in a.moments)
    return all(
        weight_gap(ours, theirs) <= within * largest(ours.values()) + MOMENT_FLOOR
        for ours, theirs in pairs
    )


def _like_gradients(state: State, kind: str) -> Tensors:
    """Return a moment in the gradients' units, so that squaring hides no small tensor."""
    tensors = state.moments[kind]
    if kind != "square":
        return tensors
    return {name: np.sign(each) * np.sqrt(np.abs(each)) for name, each in tensors.items()}
