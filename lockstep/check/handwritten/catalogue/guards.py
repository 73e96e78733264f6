"""Guards that keep probabilities away from 0 and 1. All of them are conventions."""

from collections.abc import Callable

import numpy as np

from lockstep.check.handwritten.catalogue.variation import Variation, convention, has_activation
from lockstep.check.handwritten.config import LayerConfig, ReferenceConfig
from lockstep.check.handwritten.formulas import (
    activate,
    activation_backward,
    canonical_error,
    has_canonical_output,
    loss_derivative,
)
from lockstep_spec import Array

# Of two sizes that fit equally well, the earlier one is reported.
GUARD_SIZES = {
    "probabilities": (
        *(float(f"1e-{digits}") for digits in (*range(7, 21), 6, 5, 4, 3)),
        float(np.finfo(np.float32).eps),
        float(np.finfo(np.float64).eps),
    ),
    "logits": (20, 18, 16, 15, 12, 10),
}
NO_GUARD_NEEDED = (
    "It matters only where a probability is close to 0 or 1. A loss on logits needs no guard."
)


def _padded_softmax(z: Array, size: float) -> Array:
    exponentials = np.exp(z)
    return exponentials / (exponentials.sum(axis=1, keepdims=True) + size)


def _clipped_logits(layer: LayerConfig, z: Array, size: float) -> Array:
    return activate(layer, np.clip(z, -size, size))


PADDED_SOFTMAX = "Softmax adds {output_guard_size:g} to its denominator."
PADDED_SOFTMAX_FIX = "Once the largest logit is subtracted, the denominator needs no guard."

# activate(layer, z), in the last layer
OUTPUT_GUARD = {
    "added to the shifted sum": convention(
        PADDED_SOFTMAX,
        PADDED_SOFTMAX_FIX,
        lambda layer, z, size: _padded_softmax(z - z.max(axis=1, keepdims=True), size),
        has_activation("softmax"),
    ),
    "added to the sum": convention(
        PADDED_SOFTMAX,
        PADDED_SOFTMAX_FIX,
        lambda layer, z, size: _padded_softmax(z, size),
        has_activation("softmax"),
    ),
    "logits clipped": convention(
        "Logits are clipped at {output_guard_size:g} before the {activation}.",
        NO_GUARD_NEEDED,
        _clipped_logits,
        has_activation("sigmoid", "softmax"),
    ),
}

GuardedFormula = Callable[[ReferenceConfig, Array, Array, float], Array]  # of a, y and the size


def _guard_on_logit_error(cause: str, formula: Callable[..., Array]) -> Variation:
    return convention(
        cause, NO_GUARD_NEEDED, formula, lambda config, _: has_canonical_output(config)
    )


def _guard_on_derivative(cause: str, derivative: GuardedFormula) -> Variation:
    """Return a guard on the loss's derivative, which then goes back through the activation."""

    def formula(config: ReferenceConfig, z: Array, a: Array, y: Array) -> Array:
        d_a = derivative(config, a, y, config.loss_guard_size)
        return activation_backward(config.layers[-1], d_a, z, a)

    return _guard_on_logit_error(cause, formula)


def _divide(config: ReferenceConfig, y: Array, p: Array, q: Array) -> Array:
    """Return the cross-entropy's derivative, with p and q in place of a and 1 - a."""
    return -y / p if config.loss == "crossentropy" else ((1 - y) / q - y / p) / y.shape[1]


def _clip(a: Array, size: float) -> Array:
    return np.clip(a, size, 1 - size)


def _clipped_derivative(config: ReferenceConfig, a: Array, y: Array, size: float) -> Array:
    return loss_derivative(config, _clip(a, size), y)


def _clipped_throughout(config: ReferenceConfig, z: Array, a: Array, y: Array) -> Array:
    return canonical_error(config, _clip(a, config.loss_guard_size), y)


def _floored_throughout(config: ReferenceConfig, z: Array, a: Array, y: Array) -> Array:
    return canonical_error(config, np.maximum(a, config.loss_guard_size), y)


# The derivative of each row's loss with respect to the logits.
LOSS_GUARD = {
    "clipped": _guard_on_derivative(
        "Probabilities are clipped at {loss_guard_size:g} before the loss divides by them.",
        _clipped_derivative,
    ),
    "cut off": _guard_on_derivative(
        "Probabilities are clipped at {loss_guard_size:g}, and pass no gradient beyond that.",
        lambda config, a, y, size: _clipped_derivative(config, a, y, size) * (_clip(a, size) == a),
    ),
    "added": _guard_on_derivative(
        "Probabilities are kept from 0, as by clipping: {loss_guard_size:g} is added to them "
        "before the loss divides by them.",
        lambda config, a, y, size: _divide(config, y, a + size, 1 - a + size),
    ),
    "floored": _guard_on_derivative(
        "Probabilities are clipped from below at {loss_guard_size:g} before the loss divides by "
        "them.",
        lambda config, a, y, size: _divide(config, y, np.maximum(a, size), np.maximum(1 - a, size)),
    ),
    "added to the product": _guard_on_derivative(
        "Probabilities are kept from 0, as by clipping: {loss_guard_size:g} is added to p(1 - p).",
        lambda config, a, y, size: (a - y) / (a * (1 - a) + size) / y.shape[1],
    ),
    "product floored": _guard_on_derivative(
        "Probabilities are clipped so that p(1 - p) is at least {loss_guard_size:g}.",
        lambda config, a, y, size: (a - y) / np.maximum(a * (1 - a), size) / y.shape[1],
    ),
    "clipped error": _guard_on_logit_error(
        "Probabilities are clipped at {loss_guard_size:g} before the target is subtracted.",
        _clipped_throughout,
    ),
    "floored error": _guard_on_logit_error(
        "Probabilities are clipped from below at {loss_guard_size:g} before the target is "
        "subtracted.",
        _floored_throughout,
    ),
}
