"""Fitting the numbers in a config, such as a factor on the loss or the size of a penalty."""

import numpy as np

from lockstep.check.handwritten.config import Change, ReferenceConfig, changes_between
from lockstep.check.handwritten.measurements import Measurements, ProbeSubsets

WEIGHT_PENALTIES = ("l1", "l2", "decay")
FITTED_FIELDS = (
    *WEIGHT_PENALTIES,
    *("l2_bias", "decay_bias", "loss_scale", "lr", "bias_gradient_scale", "clip_limit"),
)
MAX_ITERATIONS = 8
RELATIVE_STEP = 1e-4  # of the finite differences


def free_parameters(start: ReferenceConfig, config: ReferenceConfig) -> list[Change]:
    """Return the changed numbers that need a fit: those that are not merely zeroed or negated."""
    return [
        change
        for change in changes_between(start, config)
        if change.field in FITTED_FIELDS
        and change.value not in (0, -start.get(change.field, change.layers))
    ]


def refit(
    start: ReferenceConfig, config: ReferenceConfig, subsets: ProbeSubsets
) -> ReferenceConfig:
    """Fit each number that differs from `start` again, on the probes that show it best."""
    if config.is_adaptive and config.loss_scale != start.loss_scale:  # the fit converges locally
        scales = (Change("loss_scale", config.loss_scale * factor) for factor in (1, 30, 1 / 30))
        config = min(map(config.with_changes, scales), key=subsets.factors.distance)
    parameters = free_parameters(start, config)
    penalties = [change for change in parameters if change.field in WEIGHT_PENALTIES]
    others = [change for change in parameters if change.field not in WEIGHT_PENALTIES]
    config = fit(config, penalties, subsets.penalties)
    is_clipped = config.clipping != start.clipping  # a single step of Adam hides clipping
    return fit(config, others, subsets.main if is_clipped else subsets.factors)


def fit(config: ReferenceConfig, parameters: list[Change], data: Measurements) -> ReferenceConfig:
    """Fit the fields that `parameters` name by Gauss-Newton iteration.

    A segment is weighted by how well it fits already, so one that another fault spoils is ignored.
    """
    for _ in range(MAX_ITERATIONS if parameters else 0):
        expected = data.expected(config)
        nudged = (_scale(config, [change], [1 + RELATIVE_STEP]) for change in parameters)
        jacobian = np.column_stack([data.expected(other) - expected for other in nudged])
        residual = data.observed - expected
        squares = data.segment_sums(residual**2 + data.rounding**2) + 1e-60 * data.lengths
        weights = np.repeat(squares**-0.5, data.lengths)
        weighted = jacobian / RELATIVE_STEP * weights[:, None]
        steps = np.linalg.lstsq(weighted, residual * weights, rcond=1e-12)[0]
        if config.is_adaptive:  # far from linear, so a full step may overshoot
            steps = steps.clip(-0.8, 4)
        factors = np.where(np.abs(1 + steps) < 1e-9, 1, 1 + steps)  # a 0 could never be left again
        config = _scale(config, parameters, factors.tolist())
        if np.abs(steps).max() < (1e-6 if data.is_float32 else 1e-12):
            break
    return config


def _scale(
    config: ReferenceConfig, parameters: list[Change], factors: list[float]
) -> ReferenceConfig:
    changes = (
        change._replace(value=config.get(change.field, change.layers) * factor)
        for change, factor in zip(parameters, factors, strict=True)
    )
    return config.with_changes(*changes)
