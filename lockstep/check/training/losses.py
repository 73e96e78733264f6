"""A NumPy reference for the gradients of the usual losses, and recognising one by its numbers.

Every array here has the probe's targets on its first axis, and the rows of a batch on its second.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lockstep.check.graph.views import Tensor

PROBABILITY_FLOOR = 1e-7  # Keras'
TOLERANCE = 2e-4
WEIGHT_ITERATIONS = 300


class Activation(NamedTuple):
    """The function at the end of a model. Losses are compared by their gradients ahead of it."""

    name: str | None = None  # "softmax", "log_softmax" or "sigmoid"
    axis: int = -1  # counted from the end

    def apply(self, logits: Tensor) -> Tensor:
        if self.name == "sigmoid":
            return 0.5 + 0.5 * np.tanh(logits / 2)
        if self.name is None:
            return logits
        shifted = logits - logits.max(self.axis, keepdims=True)
        logs = shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True))
        return np.exp(logs) if self.name == "softmax" else logs

    def backward(self, outputs: Tensor, gradient: Tensor) -> Tensor:
        if self.name == "sigmoid":
            return gradient * outputs * (1 - outputs)
        if self.name == "softmax":
            return outputs * (gradient - (gradient * outputs).sum(self.axis, keepdims=True))
        if self.name == "log_softmax":
            return gradient - np.exp(outputs) * gradient.sum(self.axis, keepdims=True)
        return gradient


class Observation(NamedTuple):
    """What one side's loss did with one output."""

    activation: Activation
    outputs: Tensor
    targets: Tensor
    class_axis: int | None  # counted from the end
    gradient: Tensor  # with respect to the values ahead of the activation
    mask: Tensor | None = None  # of the outputs' shape: False where a Keras model masks them

    @property
    def label_count(self) -> int:
        """The number of labels in a batch. Without classes, each entry counts as one."""
        classes = 1 if self.class_axis is None else self.outputs.shape[self.class_axis]
        return self.outputs.size // classes


@dataclass(frozen=True, eq=False)
class Loss:
    name: str  # "cross-entropy", "binary cross-entropy", "MSE", "MAE" or "Huber"
    takes: str = "values"  # or "logits", "probabilities" or "logarithms"
    axis: int = -1  # of a cross-entropy's softmax
    is_across_classes: bool = True  # that axis is the one along which the targets are one-hot
    clips: bool = False  # probabilities, as Keras does
    broadcasts: bool = False  # every output is compared with every target
    delta: float = 1.0
    smoothing: float = 0.0
    class_weights: Tensor | None = None
    divides_by_weights: bool = False
    is_masked: bool = False  # it leaves out the outputs that are masked
    ignored_class: int | None = None  # it leaves out the labels of this class
    divides_by_kept: bool = False  # its mean is over the labels that it doesn't leave out
    scale: float = 1.0  # on the mean

    @property
    def leaves_out(self) -> bool:
        return self.is_masked or self.ignored_class is not None

    def gradient(self, seen: Observation) -> Tensor:
        """Return the gradient that this loss would give ahead of the activation."""
        outputs, y = seen.outputs, seen.targets
        is_categorical = self.name == "cross-entropy"
        classes = y.shape[self.axis] if is_categorical else 2
        smoothed = y * (1 - self.smoothing) + self.smoothing / classes
        if self.broadcasts:
            gradient = np.mean(
                [self._derivative(outputs, y[:, [r]]) for r in range(len(outputs))], 0
            )
        else:
            gradient = self._derivative(outputs, smoothed)
        gradient = gradient * self.scale / (outputs.size / (classes if is_categorical else 1))
        if self.leaves_out:
            kept = self._kept(seen)
            share = np.maximum(_batch_mean(kept), 1e-12) if self.divides_by_kept else 1
            gradient = gradient * kept / share
        if self.class_weights is not None:
            weights = self.class_weights[_labels(seen)]
            gradient = gradient * weights / (_batch_mean(weights) if self.divides_by_weights else 1)
        return seen.activation.backward(outputs, gradient)

    def _kept(self, seen: Observation) -> Tensor:
        kept = np.ones(seen.targets.shape, bool)
        if self.is_masked and seen.mask is not None:
            kept &= seen.mask
        if self.ignored_class is not None:
            kept &= _labels(seen) != self.ignored_class
        return kept

    def _derivative(self, outputs: Tensor, y: Tensor) -> Tensor:
        if self.name == "MSE":
            return 2 * (outputs - y)
        if self.name == "MAE":
            return np.sign(outputs - y)
        if self.name == "Huber":
            return (outputs - y).clip(-self.delta, self.delta)
        if self.name == "binary cross-entropy":
            if self.takes == "logits":
                return Activation("sigmoid").apply(outputs) - y
            return (
                self._inside(outputs) * (outputs - y) / np.maximum(outputs * (1 - outputs), 1e-12)
            )
        if self.takes == "logits":
            return Activation("softmax", self.axis).apply(outputs) * self._sum(y) - y
        if self.takes == "logarithms":
            return -y
        p = outputs / self._sum(outputs)
        d_p = -y * self._inside(p) / np.maximum(p, 1e-30)
        return (d_p - self._sum(d_p * p)) / self._sum(outputs)

    def _sum(self, values: Tensor) -> Tensor:
        return values.sum(self.axis, keepdims=True)

    def _inside(self, p: Tensor) -> Tensor | bool:
        return not self.clips or (p >= PROBABILITY_FLOOR) & (p <= 1 - PROBABILITY_FLOOR)


Variation = Callable[[Loss, Observation], Iterator[Loss]]


def common_factor(found: Tensor, expected: Tensor) -> float | None:
    """Return the one factor that turns `expected` into `found`, if there is one."""
    if not np.isfinite(expected + found).all():
        return None
    if not (expected.any() and found.any()):
        return None if expected.any() or found.any() else 1.0
    typical = np.median(np.abs(expected[expected != 0]))
    is_large = np.abs(expected) >= typical
    factor = float(np.median(found[is_large] / expected[is_large]))
    floor = 0.05 * min(np.abs(expected).max(), 100 * typical)
    allowed = TOLERANCE * abs(factor) * (np.abs(expected) + floor)
    return factor if factor and (np.abs(found - factor * expected) <= allowed).all() else None


def recognise(seen: Observation) -> Loss | None:
    """Return the simplest loss that gives the observed gradient."""
    mask = seen.mask
    is_masked = mask is not None and not mask.all() and not seen.gradient[:, ~mask].any()
    attempts: list[tuple[Variation, int | None]]
    attempts = [(_plain, None), (_smoothed, None), (_weighted, None)]
    if (ignored := _silent_class(seen, is_masked)) is not None:
        attempts[2:2] = [(_plain, ignored), (_smoothed, ignored)]
    for vary, ignored in attempts:
        for base in _base_losses(seen):
            base = replace(base, is_masked=is_masked, ignored_class=ignored)
            if found := _fit_divisor(base, vary, seen):
                return found
    return None


def _fit_divisor(base: Loss, vary: Variation, seen: Observation) -> Loss | None:
    """One mask fits either divisor, so prefer the one that makes a plain mean or sum."""
    over_all = _fit(vary(base, seen), seen)
    if not base.leaves_out:
        return over_all
    plain_scales = (1, seen.label_count)
    if over_all and any(math.isclose(over_all.scale, each, rel_tol=1e-3) for each in plain_scales):
        return over_all
    return _fit(vary(replace(base, divides_by_kept=True), seen), seen) or over_all


def _fit(candidates: Iterator[Loss], seen: Observation) -> Loss | None:
    for loss in candidates:
        if factor := common_factor(seen.gradient, loss.gradient(seen)):
            return replace(loss, scale=factor)
    return None


def _silent_class(seen: Observation, is_masked: bool) -> int | None:
    """Return the class whose labels never get a gradient, if there is just one."""
    if seen.class_axis is None:
        return None
    labels = np.broadcast_to(_labels(seen), seen.targets.shape)
    present = labels[:, seen.mask] if is_masked else labels
    silent = np.setdiff1d(present, labels[seen.gradient != 0])
    return int(silent[0]) if len(silent) == 1 and seen.gradient.any() else None


def _base_losses(seen: Observation) -> Iterator[Loss]:
    y = seen.targets
    if seen.class_axis is not None:
        for axis in dict.fromkeys([seen.class_axis, *range(-1, 1 - y.ndim, -1)]):
            loss = Loss("cross-entropy", "logits", axis, axis == seen.class_axis)
            yield loss
            yield replace(loss, takes="logarithms")
            yield replace(loss, takes="probabilities")
            yield replace(loss, takes="probabilities", clips=True)
    yield Loss("binary cross-entropy", "logits")
    if seen.outputs.min() >= 0 and seen.outputs.max() <= 1:
        yield Loss("binary cross-entropy", "probabilities")
    yield Loss("binary cross-entropy", "probabilities", clips=True)
    for broadcasts in (False, True) if y.shape[1:2] == (y[0].size,) else (False,):
        yield Loss("MSE", broadcasts=broadcasts)
        yield Loss("MAE", broadcasts=broadcasts)
        for delta in dict.fromkeys([1.0, _huber_delta(seen)]):
            yield Loss("Huber", broadcasts=broadcasts, delta=delta)


def _huber_delta(seen: Observation) -> float:
    """The gradient rises with the error at one slope, up to delta."""
    slope = seen.activation.backward(seen.outputs, np.ones(seen.targets.shape))
    sizes, errors = np.abs(seen.gradient / slope), np.abs(seen.outputs - seen.targets)
    is_clear = errors > 1e-3
    return float(sizes.max() / (sizes / errors)[is_clear].max()) if is_clear.any() else 1.0


def _plain(loss: Loss, seen: Observation) -> Iterator[Loss]:
    yield loss


def _smoothed(loss: Loss, seen: Observation) -> Iterator[Loss]:
    """The gradient is linear in the targets, so it mixes those for no and for full smoothing."""
    if loss.takes != "values":
        ends = [replace(loss, smoothing=each).gradient(seen).ravel() for each in (0.0, 1.0)]
        if np.isfinite(ends).all():
            shares = np.linalg.lstsq(np.transpose(ends), seen.gradient.ravel())[0]
            yield replace(loss, smoothing=float(shares[1] / shares.sum()))


def _weighted(loss: Loss, seen: Observation) -> Iterator[Loss]:
    """Fit a weight for each class that occurs. The others get NaN."""
    if loss.takes == "values" or not np.isin(seen.targets, (0, 1)).all():
        return
    labels, plain = _labels(seen), loss.gradient(seen)
    products, squares = seen.gradient * plain, plain**2
    if seen.class_axis is not None:
        products, squares = (
            each.sum(seen.class_axis, keepdims=True) for each in (products, squares)
        )

    def fit(divisor: Tensor | float) -> Tensor:
        sums = [np.bincount(labels.ravel(), each.ravel()) for each in (products * divisor, squares)]
        return sums[0] / sums[1]

    weights = fit(1.0)
    if loss.is_masked:  # A class may occur only where it is masked.
        weights = np.where(np.isnan(weights), 0, weights)
    if not (weights[labels] >= 0).all():
        return
    yield replace(loss, class_weights=weights)
    for _ in range(WEIGHT_ITERATIONS):
        previous, weights = weights, fit(_batch_mean(weights[labels]))
        weights /= np.nanmean(weights)
        if np.allclose(previous, weights, rtol=1e-7, atol=0, equal_nan=True):
            break
    yield replace(loss, class_weights=weights, divides_by_weights=True)


def _labels(seen: Observation) -> Tensor:
    if seen.class_axis is None:
        return seen.targets.astype(int)
    return seen.targets.argmax(seen.class_axis, keepdims=True)


def _batch_mean(values: Tensor) -> Tensor:
    return values.mean(tuple(range(1, values.ndim)), keepdims=True)
