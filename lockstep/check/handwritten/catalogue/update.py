"""Variations of the optimizer, and of the loop around it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.catalogue.variation import Variation, bug, convention, optimized_by
from lockstep_spec import Array

# A step for each batch, from that batch's gradient.
BATCHING = {
    "accumulated": bug(
        "Gradients are never cleared, as without zero_grad: each step adds to those before it.",
        "Call optimizer.zero_grad() before each backward pass, or start the sums from zero.",
        None,
    ),
    "by row": bug(
        "The weights are updated after every row, and not once for the batch.",
        'Add up the rows\' gradients, and update once. Or declare "rows": 1.',
        None,
    ),
}


def _shortened(gradients: list[Array], limit: float, guard: float = 0.0) -> list[Array]:
    norm = np.sqrt(sum(np.sum(each**2) for each in gradients)) + guard
    return [each * limit / max(norm, limit) for each in gradients]


SHORTER = "Larger steps are cut short. PyTorch's clip_grad_norm_ clips all tensors together."

# The gradients as they are.
CLIPPING = {
    "torch": convention(
        "All gradients together are clipped to a norm of {limit:.3g}.",
        SHORTER,
        lambda gradients, limit: _shortened(gradients, limit, 1e-6),
    ),
    "together": convention(
        "All gradients together are clipped to a norm of {limit:.3g}, without PyTorch's 1e-6.",
        SHORTER,
        _shortened,
    ),
    "each": convention(
        "Each tensor's gradient is clipped to a norm of {limit:.3g}, as by Keras' clipnorm.",
        SHORTER,
        lambda gradients, limit: [_shortened([each], limit)[0] for each in gradients],
    ),
    "values": convention(
        "Each entry of a gradient is clipped to {limit:.3g}.",
        SHORTER,
        lambda gradients, limit: [np.clip(each, -limit, limit) for each in gradients],
    ),
}

ONCE = "Take the gradient at the weights as they are, and step by lr * (momentum * v + g)."


class Velocity(NamedTuple):
    step: Callable[[float, Array, Array], Array] | None = (
        None  # of momentum, new velocity, gradient
    )
    looks_ahead: bool = False  # the gradient is taken where the velocity leads
    holds_rate: bool = False


# v, or with Nesterov momentum * v + g.
VELOCITY = {
    "ahead": convention(
        "Nesterov's gradient is taken ahead, where the velocity leads, as in the original method.",
        "The path is PyTorch's, but the weights are kept one look-ahead behind.",
        Velocity(lambda b, v, g: v, looks_ahead=True),
        optimized_by("nesterov"),
    ),
    "ahead twice": bug(
        "Nesterov is applied twice: the gradient is taken ahead, and the step looks ahead again.",
        ONCE,
        Velocity(looks_ahead=True),
        optimized_by("nesterov"),
    ),
    "twice": bug(
        "Nesterov is applied twice: the step is momentum * (momentum * v + g) + g.",
        ONCE,
        Velocity(lambda b, v, g: b * (b * v + g) + g),
        optimized_by("nesterov"),
    ),
    "both": bug(
        "Nesterov is applied twice: its step is taken on top of the step of plain momentum.",
        ONCE,
        Velocity(lambda b, v, g: v + b * v + g),
        optimized_by("nesterov"),
    ),
    "rate inside": convention(
        "The rate is kept inside the velocity, as in Keras, which shows once the rate changes.",
        "PyTorch keeps v = momentum * v + g, and steps by lr * v.",
        Velocity(holds_rate=True),
        lambda recipe, _: recipe.schedule,
    ),
}

# sqrt(v / c) + eps, where c is Adam's bias correction, and 1 for RMSprop.
ROOT = {
    "before": convention(
        "Adam's eps is added before the bias correction of v, as in Keras and scikit-learn. "
        "PyTorch adds it after.",
        "That equals an eps of {eps:g} / sqrt(1 - beta2^t), and matters only for tiny gradients.",
        lambda v, c, eps: (np.sqrt(v) + eps) / np.sqrt(c),
        optimized_by("adam"),
    ),
    "inside": convention(
        "The optimizer's eps is added inside the root, as in Keras' RMSprop: sqrt(v + eps).",
        "PyTorch divides by sqrt(v) + eps. Inside, eps damps gradients below its own root.",
        lambda v, c, eps: np.sqrt(v / c + eps),
        lambda recipe, _: recipe.is_adaptive,
    ),
}

CORRECT = "Use m / (1 - beta1**t) and v / (1 - beta2**t) for the step alone, with t counted from 1."
_is_adam = optimized_by("adam")

# 1 - beta1^t and 1 - beta2^t
CORRECTION = {
    "none": bug("Adam's bias correction is missing.", CORRECT, lambda b1, b2, t: (1, 1), _is_adam),
    "no power": bug(
        "Adam's bias correction is without the power t, or t stays at 1.",
        CORRECT,
        lambda b1, b2, t: (1 - b1, 1 - b2),
        _is_adam,
    ),
    "stored": bug(
        "Adam's bias correction is stored back into the moments.",
        CORRECT,
        lambda b1, b2, t: (1 - b1**t, 1 - b2**t),
        _is_adam,
    ),
    "m only": bug(
        "Adam's bias correction is missing for v.",
        CORRECT,
        lambda b1, b2, t: (1 - b1**t, 1),
        _is_adam,
    ),
    "v only": bug(
        "Adam's bias correction is missing for m.",
        CORRECT,
        lambda b1, b2, t: (1, 1 - b2**t),
        _is_adam,
    ),
}


def _shared_counter(unit: str, position: Callable[[int, int, int], int]) -> Variation:
    each = 2 if unit == "tensor" else 1
    return bug(
        f"Adam has one step counter, which is advanced for each {unit}.",
        "Advance t once for each batch.",
        lambda t, layer, bias, layers: (t - 1) * each * layers + position(layer, bias, layers) + 1,
        _is_adam,
    )


# t. These are also given a tensor's layer, whether it is a bias, and how many layers there are.
CLOCK = {
    "forward": _shared_counter("tensor", lambda at, bias, n: 2 * at + bias),
    "backward": _shared_counter("tensor", lambda at, bias, n: 2 * (n - 1 - at) + bias),
    "reversed": _shared_counter("tensor", lambda at, bias, n: 2 * (n - at) - 1 - bias),
    "weights first": _shared_counter("tensor", lambda at, bias, n: at + n * bias),
    "layers forward": _shared_counter("layer", lambda at, bias, n: at),
    "layers backward": _shared_counter("layer", lambda at, bias, n: n - 1 - at),
    "late": bug("Adam's step counter starts at 2.", CORRECT, lambda t, *_: t + 1, _is_adam),
}
