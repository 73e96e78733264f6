"""Loss and accuracy from a network's outputs, by one formula whichever implementation ran."""

from collections.abc import Callable

import numpy as np

from lockstep_spec import Array, Spec
from lockstep_spec.spec import Loss

VALUES_AT_ONCE = 2**18  # of the widest layer
MIN_ROWS = 256


def batched_outputs(outputs: Callable[[Array], Array], x: Array, spec: Spec) -> Array:
    """A model's outputs in float64, asked for in pieces of bounded memory."""
    rows = max(MIN_ROWS, VALUES_AT_ONCE // max(spec.network.sizes))
    pieces = (x[start : start + rows] for start in range(0, len(x), rows))
    return np.concatenate(
        [outputs(piece.astype(spec.precision, copy=False)) for piece in pieces], dtype=np.float64
    )


def log_probabilities(logits: Array) -> Array:
    """(rows, classes). A single logit is the second class's, beside 0 for the first."""
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def class_indices(values: Array) -> Array:
    """The class that each row of logits, or of targets, stands for."""
    return (values[:, 0] > 0).astype(int) if values.shape[1] == 1 else values.argmax(axis=1)


def mean_loss(loss: Loss, outputs: Array, y: Array) -> float:
    """Without class weights or penalties, so that it compares between configs."""
    if loss == "binary_crossentropy":  # log(1 + e^wrong), which is quicker than the general form
        wrong = np.where(y > 0, -outputs, outputs)
        return float(np.mean(np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))))
    if loss == "crossentropy":
        return float(-log_probabilities(outputs)[np.arange(len(y)), class_indices(y)].mean())
    errors = np.abs(outputs - y)
    if loss == "huber":
        return float(np.mean(np.where(errors <= 1, errors**2 / 2, errors - 0.5)))
    return float(np.mean(errors**2 if loss == "mse" else errors))


def accuracy(logits: Array, y: Array) -> float:
    return float(np.mean(class_indices(logits) == class_indices(y)))
