"""Comparing the numbers of two runs of one network directly, whatever the loss and optimizer."""

import numpy as np

from lockstep.check.graph.views import Tensor
from lockstep.check.training.explain import Mismatch, norm, resolution
from lockstep.check.training.run import Run

TOLERANCE = 2e-3  # of a sample's norm or largest update
NOISE = 1e-4  # A gradient below this share of the model's largest may be pure round-off.
WRONG_SHARE = 0.25  # of a sample's entries. An optimizer may magnify the round-off in a few


def gradient_mismatch(of_a: Tensor, of_b: Tensor, batches: int) -> Mismatch | None:
    """Return where the gradients start to differ for most batches.

    Round-off may switch a ReLU or a pool's choice, but not in most batches.
    """
    gap, size = norm(of_a - of_b), np.maximum(norm(of_a), norm(of_b))
    is_wrong = gap > TOLERANCE * size + 0.1 * NOISE * size.max(1, keepdims=True)
    for step in np.flatnonzero(is_wrong.any(1)):
        counts = is_wrong[step : step + batches].sum(0) * is_wrong[step]
        if 2 * counts.max() > min(batches, len(is_wrong)):
            at = int(counts.argmax())
            return Mismatch(int(step), at, float(gap[step, at] / size[step, at]))
    return None


def update_mismatch(a: Run, b: Run, explained: Tensor | float = 0.0) -> Mismatch | None:
    """Return where the updates first differ, beyond a gap that known causes explain."""
    of_a, of_b = a.record.updates, b.record.updates
    gradients = np.abs(a.record.gradients / a.plan.gains[:, None, None]).max(0)
    is_clear = gradients >= NOISE * gradients.max()
    allowed = TOLERANCE * np.abs(of_a).max(2, keepdims=True) + 2 * explained
    is_off = np.abs(of_a - of_b) > allowed + resolution(a.record) + resolution(b.record)
    is_wrong = (is_off & is_clear).sum(2) > WRONG_SHARE * np.maximum(is_clear.sum(1), 4)
    if not is_wrong.any():
        return None
    step, at = map(int, np.argwhere(is_wrong)[0])
    size = max(norm(of_a[step, at]), norm(of_b[step, at]))
    return Mismatch(step, at, float(norm(of_a[step, at] - of_b[step, at]) / size))
