"""Detecting whether a function rounds to float32 anywhere in its computation.

The type of its result doesn't tell, because float32 values may be mixed with float64 ones. But
rounding makes a function a staircase. So the function is evaluated at points on a line, a few
float32 steps apart, and the fourth difference is taken. For a smooth function that is zero, whether
the function is right or wrong.
"""

import numpy as np

from lockstep.check.handwritten.probes import Probe
from lockstep.check.handwritten.user_function import UserFunction
from lockstep_spec import Array

SPACING = 5e-7  # crosses float32's steps
FINE_SPACING = 1e-13  # crosses only float64's
MIN_RATIO = 100  # of the measured roughness to the roughness that float64 explains


def uses_float32(function: UserFunction, probe: Probe) -> bool:
    """Return whether any part of the function's work on this probe is rounded to float32."""
    roughness = _roughness(function, probe, SPACING)
    is_rounded = roughness > MIN_RATIO
    if (
        is_rounded.any()
    ):  # An optimizer can amplify float64's round-off, which shows at any spacing.
        is_rounded &= roughness > MIN_RATIO * _roughness(function, probe, FINE_SPACING)
    if is_rounded.any():  # Sharp curvature grows 256-fold at 4 times the spacing. Rounding doesn't.
        is_rounded &= 16 * roughness > _roughness(function, probe, 4 * SPACING)
    return bool(is_rounded.any())


def _roughness(function: UserFunction, probe: Probe, spacing: float) -> Array:
    """Return each tensor's typical fourth difference, in units of its float64 round-off."""
    # One entry's difference may be 0 by chance, so a tiny network is evaluated at more points.
    is_tiny = min(w.size for (_, name), w in probe.weights.items() if name == "weight") < 8
    results = [function.run(_shift(probe, spacing * i)) for i in range(12 if is_tiny else 5)]
    roughness = []
    for key, first in results[0].items():
        difference = np.abs(np.diff([result[key] for result in results], 4, axis=0)).max(axis=0)
        # A quantile ignores the few entries that cross a kink, and the many behind dead units.
        is_active = first != probe.weights.get(key, 0)
        typical = np.quantile(difference[is_active], 0.75) if is_active.any() else 0
        roughness.append(typical / (8 * np.spacing(np.abs(first).max())))
    return np.array(roughness)


def _shift(probe: Probe, distance: float) -> Probe:
    """Move the probe's weights and inputs by a relative distance, always in the same direction."""
    random = np.random.default_rng(0)

    def shift(values: Array) -> Array:
        return values * (1 + distance * random.uniform(-1, 1, values.shape))

    weights = {key: shift(w) for key, w in probe.weights.items()}
    return Probe(weights, [(shift(x), y) for x, y in probe.batches])
