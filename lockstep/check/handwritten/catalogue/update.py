"""Variations of the optimizer, and of the loop around it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.catalogue.variation import Variation, bug, convention, has_optimizer
from lockstep_spec import Array

# One step for each batch, from that batch's gradient. `Trainer` implements these itself.
BATCHING = {
    "accumulated": bug(
        "Gradients are never cleared, as without zero_grad: each step adds to those before it.",
        "Set the gradients to zero before each batch.",
        None,
    ),
    "by row": bug(
        "The weights are updated after every row instead of once for the batch.",
        'Add up the rows\' gradients, and update once. Or declare "rows": 1.',
        None,
    ),
}


def _clip_norm(gradients: list[Array], limit: float, guard: float = 0.0) -> list[Array]:
    norm = np.sqrt(sum(np.sum(g**2) for g in gradients)) + guard
    return [g * limit / max(norm, limit) for g in gradients]


CLIPPING_EFFECT = (
    "Larger gradients are scaled down. PyTorch's clip_grad_norm_ clips all tensors together."
)

# The gradients, unchanged.
CLIPPING = {
    "torch": convention(
        "All gradients together are clipped to a norm of {clip_limit:.3g}.",
        CLIPPING_EFFECT,
        lambda gradients, limit: _clip_norm(gradients, limit, 1e-6),
    ),
    "together": convention(
        "All gradients together are clipped to a norm of {clip_limit:.3g}, without PyTorch's 1e-6.",
        CLIPPING_EFFECT,
        _clip_norm,
    ),
    "each": convention(
        "Each tensor's gradient is clipped to a norm of {clip_limit:.3g}, as by Keras' clipnorm.",
        CLIPPING_EFFECT,
        lambda gradients, limit: [_clip_norm([g], limit)[0] for g in gradients],
    ),
    "values": convention(
        "Each entry of a gradient is clipped to {clip_limit:.3g}.",
        CLIPPING_EFFECT,
        lambda gradients, limit: [np.clip(g, -limit, limit) for g in gradients],
    ),
}

NESTEROV_FIX = "Take the gradient at the current weights, and step by lr * (momentum * v + g)."


class NesterovForm(NamedTuple):
    # Takes the momentum, the new velocity and the gradient, and returns the direction of the step.
    direction: Callable[[float, Array, Array], Array] | None = None
    looks_ahead: bool = False  # whether the gradient is taken where the velocity leads


# v, or with Nesterov momentum * v + g.
NESTEROV_FORM = {
    "ahead": convention(
        "Nesterov's gradient is taken ahead, where the velocity leads, as in the original method.",
        "The path is PyTorch's, but the weights are kept one look-ahead behind.",
        NesterovForm(lambda b, v, g: v, looks_ahead=True),
        has_optimizer("nesterov"),
    ),
    "ahead twice": bug(
        "Nesterov is applied twice: the gradient is taken ahead, and the step looks ahead again.",
        NESTEROV_FIX,
        NesterovForm(looks_ahead=True),
        has_optimizer("nesterov"),
    ),
    "twice": bug(
        "Nesterov is applied twice: the step is momentum * (momentum * v + g) + g.",
        NESTEROV_FIX,
        NesterovForm(lambda b, v, g: b * (b * v + g) + g),
        has_optimizer("nesterov"),
    ),
    "both": bug(
        "Nesterov is applied twice: its step is taken on top of the step of plain momentum.",
        NESTEROV_FIX,
        NesterovForm(lambda b, v, g: v + b * v + g),
        has_optimizer("nesterov"),
    ),
}

# sqrt(v / c) + eps, where c is Adam's bias correction, and 1 for RMSprop.
EPS_PLACEMENT = {
    "before": convention(
        "Adam's eps is added before the bias correction of v, as in Keras and scikit-learn. "
        "PyTorch adds it after.",
        "That equals an eps of {eps:g} / sqrt(1 - beta2^t), and matters only for tiny gradients.",
        lambda v, c, eps: (np.sqrt(v) + eps) / np.sqrt(c),
        has_optimizer("adam"),
    ),
    "inside": convention(
        "The optimizer's eps is added inside the root, as in Keras' RMSprop: sqrt(v + eps).",
        "PyTorch divides by sqrt(v) + eps. Inside, it damps gradients below sqrt(eps).",
        lambda v, c, eps: np.sqrt(v / c + eps),
        lambda config, _: config.is_adaptive,
    ),
}

CORRECTION_FIX = "Use m / (1 - beta1**t) and v / (1 - beta2**t) in the step only, with t from 1."
_is_adam = has_optimizer("adam")

# 1 - beta1^t and 1 - beta2^t
BIAS_CORRECTION = {
    "none": bug(
        "Adam's bias correction is missing.", CORRECTION_FIX, lambda b1, b2, t: (1, 1), _is_adam
    ),
    "no power": bug(
        "Adam's bias correction lacks the power t, or t stays at 1.",
        CORRECTION_FIX,
        lambda b1, b2, t: (1 - b1, 1 - b2),
        _is_adam,
    ),
    "stored": bug(
        "Adam's bias correction is stored back into the moments.",
        CORRECTION_FIX,
        lambda b1, b2, t: (1 - b1**t, 1 - b2**t),
        _is_adam,
    ),
    "m only": bug(
        "Adam's bias correction is missing for v.",
        CORRECTION_FIX,
        lambda b1, b2, t: (1 - b1**t, 1),
        _is_adam,
    ),
    "v only": bug(
        "Adam's bias correction is missing for m.",
        CORRECTION_FIX,
        lambda b1, b2, t: (1, 1 - b2**t),
        _is_adam,
    ),
}


def _shared_counter(unit: str, position: Callable[[int, int, int], int]) -> Variation:
    """Return a step count that advances for each tensor or layer, in the order of `position`."""
    per_layer = 2 if unit == "tensor" else 1

    def step_count(t: int, layer: int, is_bias: bool, layers: int) -> int:
        return (t - 1) * per_layer * layers + position(layer, is_bias, layers) + 1

    cause = f"Adam has one step counter, which is advanced for each {unit}."
    return bug(cause, "Advance t once for each batch.", step_count, _is_adam)


# t. The formulas also get a tensor's layer, whether it is a bias, and the number of layers.
STEP_COUNT = {
    "forward": _shared_counter("tensor", lambda i, bias, n: 2 * i + bias),
    "backward": _shared_counter("tensor", lambda i, bias, n: 2 * (n - 1 - i) + bias),
    "reversed": _shared_counter("tensor", lambda i, bias, n: 2 * (n - i) - 1 - bias),
    "weights first": _shared_counter("tensor", lambda i, bias, n: i + n * bias),
    "layers forward": _shared_counter("layer", lambda i, bias, n: i),
    "layers backward": _shared_counter("layer", lambda i, bias, n: n - 1 - i),
    "late": bug("Adam's step counter starts at 2.", CORRECTION_FIX, lambda t, *_: t + 1, _is_adam),
}
