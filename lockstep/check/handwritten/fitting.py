"""Fitting a recipe's numbers, such as a factor on the loss or a penalty."""

import numpy as np

from lockstep.check.handwritten.config import Change, ReferenceConfig, changes
from lockstep.check.handwritten.evidence import Evidence
from lockstep.check.handwritten.views import Views

FITTED = ("scale", "lr", "l1", "l2", "l2_bias", "decay", "decay_bias", "bias_factor", "limit")
ON_WEIGHTS = ("l1", "l2", "decay")
ROUNDS = 8


def free_numbers(start: ReferenceConfig, recipe: ReferenceConfig) -> list[Change]:
    """Those that were changed to something other than 0, or a mere sign."""
    return [
        change
        for change in changes(start, recipe)
        if change.name in FITTED and change.value not in (0, -start.get(change.name, change.layers))
    ]


def refitted(start: ReferenceConfig, recipe: ReferenceConfig, views: Views) -> ReferenceConfig:
    """With each number that differs from the start's fitted again, on the probes that show it."""
    if recipe.is_adaptive and recipe.scale != start.scale:  # a fit reaches only so far
        scales = (Change("scale", recipe.scale * factor) for factor in (1, 30, 1 / 30))
        recipe = min(map(recipe.but, scales), key=views.factors.distance)
    numbers = free_numbers(start, recipe)
    recipe = fitted(recipe, [each for each in numbers if each.name in ON_WEIGHTS], views.penalties)
    is_clipped = recipe.clipping != start.clipping  # which one step of Adam hides
    others = [each for each in numbers if each.name not in ON_WEIGHTS]
    return fitted(recipe, others, views.whole if is_clipped else views.factors)


def fitted(recipe: ReferenceConfig, numbers: list[Change], evidence: Evidence) -> ReferenceConfig:
    """By Gauss-Newton. Each piece counts by how well it fits already, so that the pieces that some
    other fault spoils don't pull the numbers off."""
    for _ in range(ROUNDS if numbers else 0):
        values = np.array([recipe.get(each.name, each.layers) for each in numbers], float)
        expected = evidence.expected(recipe)
        nudged = (
            recipe.but(each._replace(value=value * (1 + 1e-4)))
            for each, value in zip(numbers, values, strict=True)
        )
        slopes = np.column_stack([(evidence.expected(each) - expected) / 1e-4 for each in nudged])
        residual = evidence.change - expected
        spread = evidence.sums(residual**2 + evidence.rounding**2) / evidence.lengths + 1e-60
        weights = np.repeat((spread * evidence.lengths) ** -0.5, evidence.lengths)
        shares = np.linalg.lstsq(slopes * weights[:, None], residual * weights, rcond=1e-12)[0]
        if recipe.is_adaptive:  # far from linear, so a step may overshoot
            shares = shares.clip(-0.8, 4)
        found = (values * np.where(np.abs(1 + shares) < 1e-9, 1, 1 + shares)).tolist()  # never 0
        recipe = recipe.but(*(n._replace(value=v) for n, v in zip(numbers, found, strict=True)))
        if np.abs(shares).max() < (1e-6 if evidence.rough else 1e-12):
            break
    return recipe
