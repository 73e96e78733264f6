"""Interpreting a fitted factor on the gradient, and fitted penalties."""

import math
from dataclasses import replace
from itertools import combinations

from lockstep.check.handwritten.catalogue.loss import PENALTY_DIVISOR
from lockstep.check.handwritten.config import ReferenceConfig

PENALTY_AMOUNTS = ("l1", "l2", "l2_bias", "decay", "decay_bias")
PENALTY_FIELDS = (*PENALTY_AMOUNTS, "penalty_divisor")


def is_near(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=5e-3)


def format_distinctly(value: float, other: float) -> str:
    """Format a value with three digits, or with as many as it takes to tell it from `other`."""
    digits = next((n for n in range(3, 17) if f"{value:.{n}g}" != f"{other:.{n}g}"), 3)
    return f"{value:.{digits}g}"


def reasons_for_scale(config: ReferenceConfig) -> str:
    """Name the fewest known factors whose product is the loss scale, or return ""."""
    outputs, factors = config.sizes[-1], {}
    if config.loss == "mse":
        factors["MSE has a half in front"] = 0.5
    if config.loss == "crossentropy":
        factors["the loss is averaged over the classes"] = 1 / outputs
    elif outputs > 1:
        factors["the loss is summed over the outputs"] = outputs
    if config.optimizer in ("momentum", "nesterov"):
        factors["momentum is kept as b * v + (1 - b) * g"] = 1 - config.momentum
    for count in range(1, len(factors) + 1 if not is_near(abs(config.loss_scale), 1) else 0):
        reasons = [
            " and ".join(names)
            for names in combinations(factors, count)
            if is_near(math.prod(factors[name] for name in names), abs(config.loss_scale))
        ]
        if reasons:
            return ", or ".join(reasons)
    return ""


def nominal_batch_size(config: ReferenceConfig) -> int | None:
    """Return the whole number that a summed loss is divided by, unless it has another reason."""
    size = 1 / abs(config.loss_scale)
    is_whole = size > 1.5 and is_near(size, round(size))
    is_nominal = config.loss_divisor == "sum" and is_whole and not reasons_for_scale(config)
    return round(size) if is_nominal else None


def with_scale_as_eps(config: ReferenceConfig) -> ReferenceConfig:
    """Express the loss scale as another eps, which is the same to an adaptive optimizer."""
    if not config.is_adaptive or config.loss_scale == 1 or config.loss_scale <= 0:
        return config

    def unscale(value: float, power: int = 1) -> float:
        return float(f"{value / config.loss_scale**power:.12g}")

    layers = tuple(
        replace(layer, l1=unscale(layer.l1), l2=unscale(layer.l2), l2_bias=unscale(layer.l2_bias))
        for layer in config.layers
    )
    eps = unscale(config.eps, 2 if config.eps_placement == "inside" else 1)
    clip_limit = unscale(config.clip_limit)
    return replace(config, layers=layers, loss_scale=1.0, eps=eps, clip_limit=clip_limit)


def with_positive_decay(config: ReferenceConfig) -> ReferenceConfig:
    """Express a negative decay at a negative rate as a correct decay and a negated gradient."""
    if config.lr >= 0 or config.layers[0].decay >= 0:
        return config
    layers = tuple(
        replace(layer, **{name: -getattr(layer, name) for name in PENALTY_AMOUNTS})
        for layer in config.layers
    )
    return replace(config, layers=layers, lr=-config.lr, loss_scale=-config.loss_scale)


def describe_penalties(config: ReferenceConfig) -> str:
    """Return a clause that lists the config's penalties and weight decay."""
    layer = max(config.layers, key=lambda layer: abs(layer.l1 + layer.l2 + layer.decay))
    divided = PENALTY_DIVISOR[config.penalty_divisor].cause if config.penalty_divisor else ""
    parts = []
    if layer.l1:
        parts.append(f"an L1 penalty adds {layer.l1:.3g} * sign(w) to the gradient{divided}")
    if layer.l2 or layer.l2_bias:
        scope = _describe_scope(layer.l2, layer.l2_bias)
        parts.append(f"an L2 penalty adds {layer.l2:.3g} * w to the gradient{divided}, {scope}")
    if layer.decay or layer.decay_bias:
        scope = _describe_scope(layer.decay, layer.decay_bias)
        parts.append(f"a decoupled weight decay shrinks w by lr * {layer.decay:.3g} * w, {scope}")
    return "; and ".join(parts) or "there is no penalty or weight decay"


def _describe_scope(for_weights: float, for_biases: float) -> str:
    if not for_biases:
        return "on the weights only"
    if is_near(for_biases, for_weights):
        return "on the biases too"
    return f"with {for_biases:.3g} for the biases"
