"""Variations of the loss and its derivative."""

import numpy as np

from lockstep.check.handwritten.catalogue.variation import bug, convention, has_loss
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.formulas import (
    activate,
    activation_backward,
    canonical_error,
    loss_derivative,
)
from lockstep_spec import Array


def _activation_applied_twice(config: ReferenceConfig, z: Array, a: Array, y: Array) -> Array:
    last = config.layers[-1]
    once = activate(last, z)
    return activation_backward(last, canonical_error(config, activate(last, once), y), z, once)


def _logits_as_probabilities(config: ReferenceConfig, z: Array, a: Array, y: Array) -> Array:
    total = z.sum(axis=1, keepdims=True) if config.loss == "crossentropy" else 1
    p = z / total
    d_p = np.where((p > 1e-7) & (p < 1 - 1e-7), loss_derivative(config, p, y), 0)
    return (d_p - (d_p * p).sum(axis=1, keepdims=True) * (config.loss == "crossentropy")) / total


def _broadcast_targets(config: ReferenceConfig, z: Array, a: Array, y: Array) -> Array:
    slopes = loss_derivative(config, a, y.T).sum(axis=1, keepdims=True)
    return activation_backward(config.layers[-1], slopes, z, a)


CLASS_LOSSES = ("crossentropy", "binary_crossentropy")

# The derivative of each row's loss with respect to the last layer's z.
OUTPUT_ERROR = {
    "twice": bug(
        "The output's {activation} is applied twice: in the network, and again in the loss.",
        "Apply the {activation} only once.",
        _activation_applied_twice,
        has_loss(*CLASS_LOSSES),
    ),
    "logits as probabilities": bug(
        "The loss treats logits as probabilities: no {activation} is applied.",
        "Apply the {activation} before the loss.",
        _logits_as_probabilities,
        lambda config, _: config.predicts_logits,
    ),
    "no logarithm": bug(
        "The loss treats probabilities as log-probabilities.",
        "Take their logarithm. The derivative with respect to the logits is then p - y.",
        lambda config, z, a, y: activation_backward(config.layers[-1], -y, z, a),
        has_loss("crossentropy"),
    ),
    "broadcast": bug(
        "Targets of shape (n,) are broadcast against outputs of shape (n, 1), so every output is "
        "compared with every target.",
        "Give the targets and the outputs the same shape.",
        _broadcast_targets,
        lambda config, last: last.outputs == 1,
    ),
    "p(1 - p)": bug(
        "The output's error p - y is multiplied by p(1 - p), as if that were softmax's derivative.",
        "With softmax and cross-entropy, the derivative with respect to z is just p - y.",
        lambda config, z, a, y: (a - y) * a * (1 - a),
        has_loss("crossentropy"),
    ),
    "half mse": bug(
        "The gradient is correct for MSE, with a half, but you declared binary cross-entropy. Put "
        "another way, p - y is multiplied by the sigmoid's derivative, which it already includes.",
        'Use just p - y as the output error, or declare "loss": "mse", "output": "sigmoid".',
        lambda config, z, a, y: (a - y) * a * (1 - a) / y.shape[1],
        has_loss("binary_crossentropy"),
    ),
    "no output derivative": bug(
        "The gradient is correct for cross-entropy, but you declared MSE. Put another way, it is "
        "MSE with a half, with the derivative of the output's {activation} left out.",
        "Multiply the output's error by that derivative, or declare the cross-entropy.",
        lambda config, z, a, y: (
            (a - y) / (y.shape[1] if config.layers[-1].activation == "sigmoid" else 1)
        ),
        lambda config, last: config.loss == "mse" and last.activation in ("sigmoid", "softmax"),
    ),
}


# The batch size, `rows`. `sizes` lists the sizes of all the batches in the run.
LOSS_DIVISOR = {
    "sum": convention(
        "The loss is summed over the rows instead of averaged.",
        "That equals a learning rate of {lr:g} times the batch size.",
        lambda rows, sizes: 1,
    ),
    "nominal": convention(
        "A short batch is divided by the nominal batch size instead of its own.",
        "Its step is smaller in proportion. To match, divide by the number of rows that it has.",
        lambda rows, sizes: sizes[0],
    ),
    "all": convention(
        "The loss is summed over the rows, and divided by the number of rows in all batches.",
        "That equals a mean loss at a learning rate of {lr:g} divided by the number of batches.",
        lambda rows, sizes: sum(sizes),
    ),
    "twice": bug(
        "Every gradient is averaged over the rows twice.",
        "Divide by the batch size once: in the loss's derivative, or in each layer.",
        lambda rows, sizes: rows**2,
    ),
}

USE_ALL_ROWS = "Make one update from all the rows of a batch, whatever its size."

# [(slice(None), rows)]: for each update, the rows that it uses and the number that it divides by.
ROW_LIMIT = {
    "first": bug(
        "Of a larger batch, only the first {rows} can affect the gradient.",
        USE_ALL_ROWS,
        lambda rows, limit: [(slice(limit), limit)],
    ),
    "first, divided by all": bug(
        "Of a larger batch, only the first {rows} can affect the gradient, which is still divided "
        "by the full batch size.",
        USE_ALL_ROWS,
        lambda rows, limit: [(slice(limit), rows)],
    ),
    "last": bug(
        "Of a larger batch, only the last {rows} can affect the gradient.",
        USE_ALL_ROWS,
        lambda rows, limit: [(slice(-limit, None), limit)],
    ),
    "split": convention(
        "A batch of more than {rows} is split into parts of that size, with an update for each.",
        "That equals training with batches of {rows}.",
        lambda rows, limit: [
            (slice(start, start + limit), min(limit, rows - start))
            for start in range(0, rows, limit)
        ],
    ),
    "divisor": bug(
        "A batch of more than {rows} is averaged as if it had only {rows}.",
        "Divide by the number of rows that the batch has.",
        lambda rows, limit: [(slice(None), limit)],
    ),
}

# 1. Each cause is a clause, which is appended to the sentence that describes the penalty.
PENALTY_DIVISOR = {
    "rows": convention(", divided by the batch size", "", lambda rows, sizes: rows),
    "nominal": convention(", divided by the nominal batch size", "", lambda rows, sizes: sizes[0]),
    "all": convention(", divided by the dataset size", "", lambda rows, sizes: sum(sizes)),
    "each": convention(", once for each row of the batch", "", lambda rows, sizes: 1 / rows),
}
