"""Every tolerance of the verdict, and the functions that apply them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lockstep_spec import Array, Optimizer, State, Tensors
from lockstep_spec.spec import Precision

# For `agree`. Relative to the loss or the network's largest weight, or to 1 if that is larger.
RUN_TOLERANCE = 1e-9
# A gradient that has converged to zero leaves moments of pure round-off, which stay below this.
MOMENT_FLOOR = 1e-12


class Tolerances(NamedTuple):
    """The largest relative differences that the audit accepts as round-off, in one precision."""

    # Between two checkpoints, to skip the audit of each step. It is far below RUN_TOLERANCE, since
    # a small error can stay under that in every interval and still add up over the run.
    interval: float
    moments: float  # the same for the moments, relative to the largest of each kind
    gradient: float  # in one step, relative to the loss or the largest gradient, or to 1
    update: float  # from equal gradients, relative to a tensor's largest entry before or after
    prediction: float  # from equal weights, relative to the largest output, or to 1
    perturbation: float  # how far `perturb` moves values, to see what round-off can do
    underflow: float  # absolute. TensorFlow flushes the smallest numbers to zero, and NumPy doesn't


TOLERANCES: dict[Precision, Tolerances] = {
    "float64": Tolerances(1e-12, RUN_TOLERANCE, 1e-11, 1e-12, RUN_TOLERANCE, 1e-12, 1e-290),
    "float32": Tolerances(1e-5, 1e-4, 1e-5, 5e-7, 1e-5, 1e-6, 1e-30),
}
FLOAT64 = TOLERANCES["float64"]
# In float32 a gradient's tolerance is relative to its own size, taken as at least both of these.
MIN_GRADIENT_FRACTION = 0.01  # of the network's largest gradient
MIN_GRADIENT_SCALE = 1e-6
SATURATION_THRESHOLD = 4  # that rule applies only in steps where no layer's output exceeds this

PERTURBATION_PAIRS = 8
PERTURBATION_FACTOR = 4  # a difference within this many times a perturbation's effect is round-off
INTERVAL_PERTURBATION_FACTOR = 1000  # the same after many steps, where the effect varies more
# A correct formula may be noisy where the checker's is exact, like PyTorch's LayerNorm on one unit.
# Its own noise widens its tolerance only this far, or a noisy implementation would always pass.
MAX_OWN_NOISE = 1e-6


def perturb(state: State, x: Array, rtol: float, atol: float = 0) -> Iterator[tuple[State, Array]]:
    """Yield copies of the state and the inputs, with every weight and input moved by
    `rtol * abs(value) + atol`. The directions are random, and come in opposite pairs."""

    def move(values: Array, sign: int, rng: np.random.Generator) -> Array:
        if not np.issubdtype(values.dtype, np.floating):  # a token has no neighbours
            return values
        change = (sign * rng.choice([-1, 1], values.shape)) * (rtol * abs(values) + atol)
        return (values + change).astype(values.dtype)

    for pair in range(PERTURBATION_PAIRS):
        for sign in (1, -1):
            rng = np.random.default_rng(pair)
            weights = {name: move(weight, sign, rng) for name, weight in state.weights.items()}
            yield replace(state, weights=weights), move(x, sign, rng)


def constant_rounding_error(optimizer: Optimizer, precision: Precision) -> float:
    """Return the relative error of an update that comes from rounding the optimizer's constants."""
    if precision == "float64":  # too small to matter. In float32, 1 - 0.999 keeps only four digits
        return 0.0
    decay_rates = {"adam": optimizer.beta2, "adamw": optimizer.beta2, "rmsprop": optimizer.rho}
    beta1 = optimizer.beta1 if "mean" in optimizer.moments else 0
    return 2 * float(np.finfo(precision).eps) / (1 - max(decay_rates.get(optimizer.name, 0), beta1))


def max_abs(arrays: Iterable[Array | float]) -> float:
    """Return the largest finite absolute value. Infinity must not widen a tolerance."""
    return max(
        (float(np.max(np.abs(a), initial=0, where=np.isfinite(a))) for a in arrays), default=0
    )


def gap(a: Array | float | None, b: Array | float | None) -> float:
    """Return max(|a - b|), or infinity for a NaN, a missing value or different shapes."""
    if a is None or b is None or np.shape(a) != np.shape(b):
        return math.inf
    with np.errstate(invalid="ignore", over="ignore"):
        difference = float(np.max(np.abs(np.subtract(a, b, dtype=np.float64)), initial=0))
    return math.inf if math.isnan(difference) else difference


def gaps(a: Tensors, b: Tensors) -> dict[str, float]:
    return {name: gap(a.get(name), b.get(name)) for name in a | b}


def weight_gap(a: Tensors, b: Tensors) -> float:
    """Return the largest gap over all tensors, or infinity if their names or shapes differ."""
    if a.keys() != b.keys() or any(a[name].shape != b[name].shape for name in a):
        return math.inf
    return gap(_flatten(a.values()), _flatten(b[name] for name in a))


def _flatten(tensors: Iterable[Array]) -> Array:
    return np.concatenate([[], *tensors], axis=None)


def values_match(a: Array, b: Array | None, rtol: float = RUN_TOLERANCE) -> bool:
    return gap(a, b) <= rtol * max(1, max_abs([a]))


def weight_limit(weights: Tensors, rtol: float = RUN_TOLERANCE) -> float:
    """Return the largest `weight_gap` from these weights that still counts as a match."""
    return rtol * max(1, max_abs([_flatten(weights.values())]))


def models_match(a: State, b: State, rtol: float = RUN_TOLERANCE) -> bool:
    """Compare the weights, and each statistic separately, since a running variance can be huge."""
    return weight_gap(a.weights, b.weights) <= weight_limit(a.weights, rtol) and all(
        values_match(tensor, b.statistics.get(name), rtol) for name, tensor in a.statistics.items()
    )


def losses_match(a: Array, b: Array, rtol: float = RUN_TOLERANCE) -> bool:
    """Return whether all losses are finite and each matches, relative to itself or to 1."""
    if a.shape != b.shape or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return False
    return bool(np.all(np.abs(a - b) <= rtol * np.maximum(1, np.abs(a))))


def moments_match(a: State, b: State, rtol: float = RUN_TOLERANCE) -> bool:
    """Compare each kind of moment relative to its largest entry, which is often far below 1."""
    if a.moments.keys() != b.moments.keys():
        return False
    pairs = ((_in_gradient_units(a, kind), _in_gradient_units(b, kind)) for kind in a.moments)
    return all(weight_gap(p, q) <= rtol * max_abs(p.values()) + MOMENT_FLOOR for p, q in pairs)


def _in_gradient_units(state: State, kind: str) -> Tensors:
    """Return a moment in the gradients' units, so that squaring hides no small tensor."""
    tensors = state.moments[kind]
    if kind != "square":
        return tensors
    return {name: np.sign(square) * np.sqrt(np.abs(square)) for name, square in tensors.items()}
