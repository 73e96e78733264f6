"""Computing loss and accuracy from a network's outputs, the same way for every implementation."""

from collections.abc import Callable

import numpy as np

from lockstep_spec import Array, Spec
from lockstep_spec.network import Loss
from scratch_impl.losses import LOSSES, log_softmax

MAX_BATCH_VALUES = 2**18  # in the widest layer
MIN_BATCH_SIZES = {"vector": 256, "image": 16, "tokens": 64}


def batched_outputs(forward: Callable[[Array], Array], x: Array, spec: Spec) -> Array:
    """Return `forward(x)` in float64, computed in batches to limit memory."""
    network, dtype = spec.network, spec.input_dtype
    size = max(MIN_BATCH_SIZES[network.input.kind], MAX_BATCH_VALUES // max(network.working_sizes))
    batches = (x[i : i + size].astype(dtype, copy=False) for i in range(0, len(x), size))
    return np.concatenate([forward(batch) for batch in batches], dtype=np.float64)


def log_probabilities(logits: Array) -> Array:
    """Return log-probabilities as (rows, classes). A single logit is the second of two classes."""
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    return log_softmax(logits)


def class_indices(values: Array) -> Array:
    """Return the index of the class that each row of logits, or of encoded targets, stands for."""
    return (values[:, 0] > 0).astype(int) if values.shape[1] == 1 else values.argmax(axis=1)


def mean_loss(loss: Loss, outputs: Array, y: Array) -> float:
    """Return the mean loss without class weights or penalties, so that configs can be compared."""
    if loss == "binary_crossentropy":
        # Mirrored to y = 0, a row has the same loss, but a tiny one is not lost to round-off.
        outputs, y = np.where(y > 0, -outputs, outputs), np.zeros_like(y)
    losses, _ = LOSSES[loss](outputs, y)
    return float(losses.mean())


def accuracy(logits: Array, y: Array) -> float:
    return np.count_nonzero(class_indices(logits) == class_indices(y)) / len(y)
