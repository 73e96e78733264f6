"""When two float32 tensors count as the same."""

import numpy as np

from lockstep.check.graph.views import Tensor

# Each operation starts from the same input on both sides, so only its own round-off counts. That
# is below 3e-6 of a tensor's typical size even in a ResNet's longest sums.
STEP_TOLERANCE = 2e-5
MASKED = 1e4  # Attention masks add about this much or more. It is no measure of a tensor's size.


def is_close(a: Tensor, b: Tensor, tolerance: float = STEP_TOLERANCE) -> bool:
    """Return whether each entry is within the tolerance of its own size plus the typical size."""
    if a.shape != b.shape:
        return False
    if a.dtype.kind not in "fc" and b.dtype.kind not in "fc":
        return np.array_equal(a, b)
    with np.errstate(invalid="ignore"):
        is_within = np.abs(a - b) <= tolerance * (np.abs(a) + typical_size(a))
    return bool((is_within & np.isfinite(a) | (a == b)).all())


def typical_size(x: Tensor) -> float:
    """Return the root mean square of the entries, apart from those that a mask has made huge."""
    sizes = np.abs(x.astype(np.result_type(x, np.float32), copy=False))
    ordinary = sizes if sizes.max(initial=0) < MASKED else sizes[sizes < MASKED]
    return float(np.sqrt(np.mean(ordinary**2))) if ordinary.size else 0.0


def relative_gap(a: Tensor, b: Tensor) -> float:
    """Return the largest difference, as a share of A's largest entry. NaN counts as infinite."""
    with np.errstate(all="ignore"):
        a, b = (x.astype(np.result_type(x, float)) for x in (a, b))
        differences = np.where(a == b, 0, np.abs(a - b))
        largest = np.abs(a[np.isfinite(a)]).max(initial=1e-30)
        return float(np.nan_to_num(differences.max(initial=0) / largest, nan=np.inf, posinf=np.inf))
