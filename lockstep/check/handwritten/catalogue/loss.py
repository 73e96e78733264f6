"""Variations of the loss and its derivative."""

import numpy as np

from lockstep.check.handwritten.catalogue.variation import bug, convention, has_loss
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.formulas import activate, back_through, loss_slope, natural_error
from lockstep_spec import Array


def _twice(recipe: ReferenceConfig, z: Array, a: Array, y: Array) -> Array:
    last = recipe.layers[-1]
    once = activate(last, z)
    return back_through(last, natural_error(recipe, activate(last, once), y), z, once)


def _raw(recipe: ReferenceConfig, z: Array, a: Array, y: Array) -> Array:
    total = z.sum(axis=1, keepdims=True) if recipe.loss == "crossentropy" else 1
    p = z / total
    d_p = np.where((p > 1e-7) & (p < 1 - 1e-7), loss_slope(recipe, p, y), 0)
    return (d_p - (d_p * p).sum(axis=1, keepdims=True) * (recipe.loss == "crossentropy")) / total


def _broadcast(recipe: ReferenceConfig, z: Array, a: Array, y: Array) -> Array:
    slopes = loss_slope(recipe, a, y.T).sum(axis=1, keepdims=True)
    return back_through(recipe.layers[-1], slopes, z, a)


CLASS_LOSSES = ("crossentropy", "binary_crossentropy")

# The derivative of each row's loss by the last layer's z.
ERROR = {
    "twice": bug(
        "The output's {activation} is applied twice: in the network, and again in the loss.",
        "Give the loss logits: take the {activation} off the network's end.",
        _twice,
        has_loss(*CLASS_LOSSES),
    ),
    "raw": bug(
        "The loss takes logits for probabilities: no {activation} is applied.",
        "Tell the loss that they are logits: from_logits=True.",
        _raw,
        lambda recipe, _: recipe.gives == "logits",
    ),
    "no logarithm": bug(
        "The loss takes probabilities for their logarithms.",
        "End the network in log_softmax, or give logits to a cross-entropy.",
        lambda recipe, z, a, y: back_through(recipe.layers[-1], -y, z, a),
        has_loss("crossentropy"),
    ),
    "broadcast": bug(
        "Targets of shape (n,) are broadcast against outputs of shape (n, 1), so every output is "
        "compared with every target.",
        "Give the targets and the outputs the same shape.",
        _broadcast,
        lambda recipe, last: last.outputs == 1,
    ),
    "p(1 - p)": bug(
        "The output's error p - y is multiplied by p(1 - p), as if that were softmax's derivative.",
        "With softmax and cross-entropy, the derivative by z is p - y alone.",
        lambda recipe, z, a, y: (a - y) * a * (1 - a),
        has_loss("crossentropy"),
    ),
    "half mse": bug(
        "The gradient is correct for MSE, with a half; you declared binary cross-entropy. Equally, "
        "the error p - y is multiplied by the sigmoid's derivative, which it already holds.",
        'Use p - y alone as the derivative by z, or declare "loss": "mse", "output": "sigmoid".',
        lambda recipe, z, a, y: (a - y) * a * (1 - a) / y.shape[1],
        has_loss("binary_crossentropy"),
    ),
    "bare": bug(
        "The gradient is correct for cross-entropy; you declared MSE. Equally, it is MSE with a "
        "half, with the derivative of the output's {activation} left out.",
        "Multiply the output's error by that derivative, or declare the cross-entropy.",
        lambda recipe, z, a, y: (
            (a - y) / (y.shape[1] if recipe.layers[-1].activation == "sigmoid" else 1)
        ),
        lambda recipe, last: recipe.loss == "mse" and last.activation in ("sigmoid", "softmax"),
    ),
}


def _divided_by(recipe: ReferenceConfig, y: Array, p: Array, q: Array) -> Array:
    """The cross-entropy's derivative, with p and q standing for a and 1 - a."""
    return -y / p if recipe.loss == "crossentropy" else ((1 - y) / q - y / p) / y.shape[1]


def _clipped(recipe: ReferenceConfig, a: Array, y: Array) -> Array:
    return loss_slope(recipe, np.clip(a, recipe.guard, 1 - recipe.guard), y)


FROM_LOGITS = (
    "It matters only where the network is sure and wrong. A loss on logits needs no guard."
)

# loss_slope(recipe, a, y)
GUARDING = {
    "clipped": convention(
        "Probabilities are clipped at {guard:g} before the loss divides by them.",
        FROM_LOGITS,
        _clipped,
    ),
    "cut off": convention(
        "Probabilities are clipped at {guard:g}, and pass no gradient beyond that.",
        FROM_LOGITS,
        lambda r, a, y: _clipped(r, a, y) * ((a > r.guard) & (a < 1 - r.guard)),
    ),
    "added": convention(
        "Probabilities are kept from 0, as by clipping: {guard:g} is added before dividing.",
        FROM_LOGITS,
        lambda r, a, y: _divided_by(r, y, a + r.guard, 1 - a + r.guard),
    ),
    "added to the product": convention(
        "Probabilities are kept from 0, as by clipping: {guard:g} is added to p(1 - p).",
        FROM_LOGITS,
        lambda r, a, y: (a - y) / (a * (1 - a) + r.guard) / y.shape[1],
    ),
    "floored": convention(
        "Probabilities are clipped so that p(1 - p) is at least {guard:g}.",
        FROM_LOGITS,
        lambda r, a, y: (a - y) / np.maximum(a * (1 - a), r.guard) / y.shape[1],
    ),
    "clipped error": convention(
        "Probabilities are clipped at {guard:g} before the target is subtracted.",
        FROM_LOGITS,
        None,
    ),
}

# The batch's rows. These are given them, their class weights, and every batch's rows.
DIVISOR = {
    "sum": convention(
        "The loss is summed over the rows, and not averaged.",
        "That equals a learning rate of {lr:g} times the batch's rows.",
        lambda rows, weights, sizes: 1,
    ),
    "nominal": convention(
        "A short batch is divided by the nominal batch size, and not by its own rows.",
        "Its step is smaller in proportion. To match, divide by the rows that it has.",
        lambda rows, weights, sizes: sizes[0],
    ),
    "all": convention(
        "The loss is summed over the rows, and divided by those of all the batches together.",
        "That equals a mean at the rate {lr:g} over the number of batches.",
        lambda rows, weights, sizes: sum(sizes),
    ),
    "weights": convention(
        "With class weights, the loss is divided by the sum of its rows' weights, not by the rows.",
        "PyTorch does so for class numbers. With one-hot targets it divides by the rows.",
        lambda rows, weights, sizes: weights.sum(),
        lambda recipe, _: recipe.class_weights,
    ),
    "twice": bug(
        "Every gradient is averaged over the rows twice.",
        "Divide by the rows once: in the loss's derivative, or in each layer.",
        lambda rows, weights, sizes: rows**2,
    ),
}

# 1. The cause ends the sentence about the penalty.
PENALTY_DIVISOR = {
    "rows": convention(", divided by the batch's rows", "", lambda rows, sizes: rows),
    "nominal": convention(", divided by the nominal batch size", "", lambda rows, sizes: sizes[0]),
    "all": convention(", divided by all the data's rows", "", lambda rows, sizes: sum(sizes)),
    "each": convention(", once for each of the batch's rows", "", lambda rows, sizes: 1 / rows),
}
