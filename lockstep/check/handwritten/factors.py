"""Factors on the gradient and penalties, in words, and what they equal."""

import math
from dataclasses import replace
from itertools import combinations

from lockstep.check.handwritten.catalogue.loss import PENALTY_DIVISOR
from lockstep.check.handwritten.config import ReferenceConfig

AMOUNTS = ("l1", "l2", "l2_bias", "decay", "decay_bias")
PENALTIES = (*AMOUNTS, "penalty_divisor")


def is_near(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=5e-3)


def reasons_for_scale(recipe: ReferenceConfig) -> str:
    """The fewest known factors whose product it is. Equal readings are named together."""
    outputs, factors = recipe.sizes[-1], {}
    if recipe.loss == "mse":
        factors["MSE has a half in front"] = 0.5
    if recipe.loss == "crossentropy":
        factors["the loss is averaged over the classes"] = 1 / outputs
    elif outputs > 1:
        factors["the loss is summed over the outputs"] = outputs
    if recipe.optimizer in ("momentum", "nesterov"):
        factors["momentum is kept as b * v + (1 - b) * g"] = 1 - recipe.momentum
    for count in range(1, len(factors) + 1):
        readings = [
            " and ".join(names)
            for names in combinations(factors, count)
            if is_near(math.prod(factors[name] for name in names), abs(recipe.scale))
        ]
        if readings:
            return ", or ".join(readings)
    return ""


def nominal_size(recipe: ReferenceConfig) -> int | None:
    """What a sum over the rows is divided by, if that is a whole number with no other reason."""
    size = 1 / abs(recipe.scale)
    is_whole = size > 1.5 and is_near(size, round(size))
    return (
        round(size)
        if recipe.divisor == "sum" and is_whole and not reasons_for_scale(recipe)
        else None
    )


def with_scale_as_eps(recipe: ReferenceConfig) -> ReferenceConfig:
    """To an adaptive optimizer, a factor on the gradient is the same as another eps."""
    if not recipe.is_adaptive or recipe.scale == 1 or recipe.scale <= 0:
        return recipe

    def unscaled(value: float, power: int = 1) -> float:
        return float(f"{value / recipe.scale**power:.4g}")

    layers = tuple(
        replace(each, l1=unscaled(each.l1), l2=unscaled(each.l2), l2_bias=unscaled(each.l2_bias))
        for each in recipe.layers
    )
    eps = unscaled(recipe.eps, 2 if recipe.root == "inside" else 1)
    return replace(recipe, layers=layers, scale=1.0, eps=eps, limit=unscaled(recipe.limit))


def with_a_decay_that_shrinks(recipe: ReferenceConfig) -> ReferenceConfig:
    """A negative decay at a negative rate is a right one, beside a gradient of the wrong sign."""
    if recipe.lr >= 0 or recipe.layers[0].decay >= 0:
        return recipe
    layers = tuple(
        replace(e, **{name: -getattr(e, name) for name in AMOUNTS}) for e in recipe.layers
    )
    return replace(recipe, layers=layers, lr=-recipe.lr, scale=-recipe.scale)


def penalties_of(recipe: ReferenceConfig) -> str:
    layer, parts = max(recipe.layers, key=lambda each: abs(each.l1 + each.l2 + each.decay)), []
    over = PENALTY_DIVISOR[recipe.penalty_divisor].cause if recipe.penalty_divisor else ""
    if layer.l1:
        parts.append(f"an L1 penalty adds {layer.l1:.3g} * sign(w) to the gradient{over}")
    if layer.l2 or layer.l2_bias:
        where = _where(layer.l2, layer.l2_bias)
        parts.append(f"an L2 penalty adds {layer.l2:.3g} * w to the gradient{over}, {where}")
    if layer.decay or layer.decay_bias:
        where = _where(layer.decay, layer.decay_bias)
        parts.append(f"a decoupled weight decay shrinks w by lr * {layer.decay:.3g} * w, {where}")
    return "; and ".join(parts) or "there is no penalty or weight decay"


def _where(of_weights: float, of_biases: float) -> str:
    if not of_biases:
        return "on the weights only"
    return (
        "for the biases too"
        if is_near(of_biases, of_weights)
        else f"with {of_biases:.3g} for the biases"
    )
