"""Recognising an operation without weights from its input and its output alone."""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lockstep.check.graph.functions import ACTIVATIONS, log_softmax, softmax
from lockstep.check.graph.graph import Node
from lockstep.check.graph.layers import same_padding
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor

SAMPLE_SIZE = 2000
MAX_WINDOW, MAX_STRIDE = 8, 5


class Step(NamedTuple):
    kind: str  # such as "activation" or "pool"
    settings: dict[str, Any]


def identify(x: Tensor, y: Tensor, padded: list[Tensor], nodes: list[Node]) -> Step | None:
    """Return the known operation that turns `x` into `y`, which `nodes` have done.

    One of the masks in `padded` may mark the padding of `x`.
    """
    if x.dtype.kind not in "fiu" or y.dtype.kind != "f" or not y.size:
        return None
    x, y = x.astype(float), y.astype(float)
    called = [node.operation.lower() for node in nodes[-1:]]
    may_pool = any("pool" in node.operation.lower() for node in nodes)  # Pools are slow to try.
    with np.errstate(all="ignore"):
        steps = list(_same_shape(x, y) if x.shape == y.shape else _reductions(x, y, padded))
        # On a narrow range of values several functions fit, and then the framework's name decides.
        named = [step for step in steps if step.settings.get("name") in called]
        return next(iter(named + steps), None) or next(_on_images(x, y, may_pool), None)


def _same_shape(x: Tensor, y: Tensor) -> Iterator[Step]:
    sample = np.random.default_rng(0).permutation(x.size)[:SAMPLE_SIZE]
    xs, ys = x.flat[sample], y.flat[sample]
    for name, function in ACTIVATIONS.items():
        if name != "linear" and is_close(ys, function(xs)):
            yield Step("activation", {"name": name})
    at = xs.argmin()
    slope, alpha = _rounded(ys[at] / xs[at]), _rounded(ys[at] / np.expm1(xs[at]))
    if is_close(ys, np.where(xs > 0, xs, slope * xs)):
        yield Step("activation", {"name": "leaky_relu", "slope": slope})
    if is_close(ys, np.where(xs > 0, xs, alpha * np.expm1(xs))):
        yield Step("activation", {"name": "scaled_elu", "alpha": alpha})
    if is_close(ys, xs.clip(ys.min(), ys.max())):
        yield Step("clip", {"low": _rounded(ys.min()), "high": _rounded(ys.max())})
    if np.isfinite(ys).all() and np.isfinite(xs).all() and np.ptp(xs):
        factor, offset = np.polyfit(xs, ys, 1)
        if is_close(ys, factor * xs + offset):
            offset *= abs(offset) > 1e-5 * np.abs(ys).mean()
            yield Step("affine", {"factor": _rounded(factor), "offset": _rounded(offset)})
    for axis in reversed(range(x.ndim)):
        where = {"axis": axis - x.ndim, "length": x.shape[axis]}
        for name, normalize in (("softmax", softmax), ("log_softmax", log_softmax)):
            if is_close(y, normalize(x, axis)):
                yield Step(name, where)
        if is_close(y, x / np.linalg.norm(x, axis=axis, keepdims=True)):
            yield Step("normalize", where)
        if is_close(y, np.flip(x, axis)):
            yield Step("flip", where)
    for batch_axis in range(min(x.ndim - 1, 2)):
        if x.shape[batch_axis] > 1 and is_close(y, x + (y - x).take([0], batch_axis)):
            yield Step("add_constant", {"size": _rounded(np.abs(y - x).mean())})


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _reductions(x: Tensor, y: Tensor, padded: list[Tensor]) -> Iterator[Step]:
    functions: dict[str, Any] = {"mean": np.mean, "maximum": np.max, "sum": np.sum}
    for count in range(1, x.ndim):
        for axes in combinations(range(x.ndim), count):
            length = math.prod(x.shape[axis] for axis in axes)
            if length * y.size != x.size or length == 1:
                continue
            results = {name: function(x, axes) for name, function in functions.items()}
            if count == 1:
                results |= {"first step": x.take(0, axes[0]), "last step": x.take(-1, axes[0])}
            for mask in (mask for mask in padded if axes == (1,) and mask.shape == x.shape[:-1]):
                last = (~mask).cumsum(axis=1).argmax(axis=1)
                results["mean without padding"] = x.mean(1, where=~mask[..., None])
                results["last step before the padding"] = x[np.arange(len(x)), last]
            for name, result in results.items():
                if is_close(y.ravel(), result.ravel()):
                    yield Step("reduction", {"name": name, "length": length})


def _on_images(x: Tensor, y: Tensor, may_pool: bool) -> Iterator[Step]:
    """Try pooling and resizing, with the channels first and last."""
    if x.ndim != y.ndim or x.ndim < 3 or len(x) != len(y):
        return
    for axis in (1, -1):
        if x.shape[axis] == y.shape[axis]:
            planes, outputs = (np.moveaxis(each, axis, 1)[:2, :6] for each in (x, y))
            yield from _pools(planes, outputs) if may_pool else ()
            yield from _resizes(planes, outputs)


def _pools(x: Tensor, y: Tensor) -> Iterator[Step]:
    sizes, axes = list(zip(x.shape[2:], y.shape[2:], strict=True)), tuple(range(2, x.ndim))
    for window, stride in product(range(1, MAX_WINDOW + 1), range(1, MAX_STRIDE + 1)):
        for before in range(window // 2 + 1):
            afters = [(out - 1) * stride + window - size - before for size, out in sizes]
            if not all(-stride < after < window for after in afters) or window == stride == 1:
                continue
            amounts = [(0, 0), (0, 0), *((before, max(after, 0)) for after in afters)]
            padded = np.pad(x, amounts, constant_values=np.nan)
            windows = sliding_window_view(padded, [window] * len(axes), axes)
            windows = windows[:, :, *[slice(None, None, stride)] * len(axes)].reshape(*y.shape, -1)
            # With a stride, the last window may not reach all of an even padding. It is named
            # nonetheless, since images of another size do reach it.
            is_even = all(0 <= before - after < stride for after in afters)
            settings = {
                "window": window,
                "stride": stride,
                "padding": (before, before) if is_even else amounts[2],
                "is_same": amounts[2] == same_padding(x.shape[2], window, stride),
                "axes": len(axes),
            }
            totals, counts = np.nansum(windows, -1), np.isfinite(windows).sum(-1)
            for name, counts_padding, result in (
                ("max", False, np.fmax.reduce(windows, -1)),
                ("max", True, np.nan_to_num(windows).max(-1)),
                ("average", False, totals / counts),
                ("average", True, totals / windows.shape[-1]),
            ):
                if is_close(y, result):
                    yield Step("pool", {"name": name, **settings, "counts_padding": counts_padding})


def _resizes(x: Tensor, y: Tensor) -> Iterator[Step]:
    if x.shape == y.shape:
        return
    factor = _rounded(y.shape[-1] / x.shape[-1])
    for mode, sampling in RESIZES:
        result = x
        for axis in range(2, x.ndim):
            matrix = _resize_matrix(mode, sampling, x.shape[axis], y.shape[axis])
            result = np.moveaxis(np.moveaxis(result, axis, -1) @ matrix, -1, axis)
        if is_close(y, result):
            yield Step("resize", {"mode": mode, "sampling": sampling, "factor": factor})


RESIZES = [
    *product(("nearest", "bilinear"), ("asymmetric", "half_pixel", "align_corners")),
    *product(("bicubic",), ("half_pixel", "align_corners")),
    ("bicubic_keys", "half_pixel"),
]


def _resize_matrix(mode: str, sampling: str, size: int, new_size: int) -> Tensor:
    """Return how much each cell of a row contributes to each cell of the resized row."""
    cells, scale = np.arange(new_size), size / new_size
    centers = {
        "asymmetric": cells * scale,
        "half_pixel": (cells + 0.5) * scale - 0.5,
        "align_corners": cells * (size - 1) / max(new_size - 1, 1),
    }[sampling]
    sources = np.arange(-2, size + 2)
    distances = np.abs(sources[:, None] - centers)
    if mode == "nearest":
        weights = sources[:, None] == np.floor(centers + 0.5 * (sampling != "asymmetric"))
    elif mode == "bilinear":
        weights = np.maximum(1 - distances, 0)
    else:
        weights = _cubic(distances, -0.75 if mode == "bicubic" else -0.5)
    if mode == "bicubic_keys":  # TensorFlow leaves out the cells beyond the edge.
        return weights[2:-2] / weights[2:-2].sum(axis=0)
    return (np.arange(size)[:, None] == sources.clip(0, size - 1)) @ weights.astype(float)


def _cubic(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))
