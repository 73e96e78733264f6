"""Finding the rule that reproduces one side's recorded steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lockstep.check.graph.views import Tensor
from lockstep.check.training.record import Record
from lockstep.check.training.rule import KNOWN_OPTIMIZERS, Clipping, Optimizer, Rule, own_formulas

TOLERANCE = 2e-4  # of a sample's norm. Keras' float32 bias correction alone is off by 3e-5
NORM_TOLERANCE = 1e-3  # PyTorch adds 1e-6 to the norm that it clips


class Mismatch(NamedTuple):
    step: int  # from 0
    sample: int
    size: float  # relative


class Loop(NamedTuple):
    """What happens to the gradients on their way to the optimizer."""

    accumulation: int = 1
    is_cleared: bool = True
    factor: float = 1.0  # on the sum of the accumulated gradients
    clipping: Clipping | None = None


@dataclass
class Explanation:
    rule: Rule  # as far as it is known
    loop: Loop | None  # None if the optimizer's gradients are not explained
    is_reproduced: bool = False  # the rule gives the updates, from the optimizer's gradients
    is_reversed: bool = False  # it gives them with the other sign
    mismatch: Mismatch | None = None  # where the declared rule first fails

    @property
    def is_linear(self) -> bool:
        """Whether the update is linear in the gradients, as with SGD and no clipping."""
        return self.rule.optimizer == "SGD" and not (self.loop and self.loop.clipping)


def explain(record: Record, framework: str, other: Rule | None = None) -> Explanation:
    """Start from the optimizer's own settings. `other` is tried too, for a hand-written update."""
    if not record.stepped.any():  # The step does without the optimizer.
        stepped = np.ones(record.stepped.shape, bool)
        norms = np.zeros(stepped.shape)
        record = replace(record, seen=record.gradients, stepped=stepped, norms=norms)
    declared = declared_rule(record, framework)
    found = Explanation(declared, _explain_loop(record))
    if record.optimizer in KNOWN_OPTIMIZERS:
        found.mismatch = _first_mismatch(declared, record)
        if found.mismatch is None:
            return replace(found, is_reproduced=True)
    for rule, sign in _alternatives(declared, other, found.mismatch, len(record.losses)):
        if rule.optimizer in KNOWN_OPTIMIZERS and _first_mismatch(rule, record, sign) is None:
            return replace(found, rule=rule, is_reproduced=True, is_reversed=sign < 0)
    return found


def declared_rule(record: Record, framework: str) -> Rule:
    """A step without an update takes the settings of the next one that has one, or the last."""
    steps = np.flatnonzero(record.stepped.any(1))
    settings = record.settings
    if len(steps):
        nearest = steps[np.searchsorted(steps, range(len(record.losses))).clip(max=len(steps) - 1)]
        settings = {name: values[nearest] for name, values in settings.items()}
    return Rule(record.optimizer, settings, *own_formulas(framework, record.optimizer))


def fit_penalties(record: Record) -> tuple[Tensor, Tensor]:
    """Return each sample's L1 and L2 factors. Any other kind of penalty gives zeros."""
    factors = np.zeros((len(record.weights), 2))
    if record.probe is not None:
        weights = record.weights.astype(float)
        for at, (w, gradient) in enumerate(
            zip(weights, record.probe.penalty_gradients, strict=True)
        ):
            terms = np.transpose([np.sign(w), 2 * w])
            for used in ([1], [0], [0, 1]):
                fitted = np.linalg.lstsq(terms[:, used], gradient)[0]
                if np.allclose(terms[:, used] @ fitted, gradient, rtol=1e-5, atol=0):
                    factors[at, used] = fitted
                    break
    return factors[:, :1], factors[:, 1:]


def norm(values: Tensor) -> Tensor:
    """Return the norm of each sample."""
    return np.sqrt((values**2).sum(-1))


def resolution(record: Record) -> Tensor:
    """Return the round-off in each update that comes from storing the weights."""
    return (
        2 * np.finfo(record.weights.dtype).eps * (np.abs(record.weights) + np.abs(record.updates))
    )


def _alternatives(
    declared: Rule, other: Rule | None, mismatch: Mismatch | None, steps: int
) -> Iterator[tuple[Rule, int]]:
    if other is not None:
        yield other, 1
    if mismatch is None:
        return
    yield declared, -1
    for placement in ("after", "before", "inside"):
        for rate_inside in (False, True):
            yield replace(declared, eps_placement=placement, rate_inside=rate_inside), 1
    # The first step's gradients are tiny, so the loss of its state may not show at once.
    for first in (1, mismatch.step) if mismatch.step else ():
        for period in dict.fromkeys([steps, first, first + 1, first - 1 or 1]):
            yield replace(declared, resets=range(first, steps, period)), 1


def _first_mismatch(rule: Rule, record: Record, sign: int = 1) -> Mismatch | None:
    optimizer, round_off = Optimizer(rule, record.weights), norm(resolution(record))
    recent = np.zeros(len(record.weights))  # A moment keeps the round-off of earlier steps.
    for step, found in enumerate(record.updates):
        expected = np.zeros(found.shape)
        if record.stepped[step].any():
            expected = sign * optimizer.update(step, record.seen[step])
        size, gap = norm(expected), norm(found - expected)
        recent = np.maximum(size, 0.5 * recent)
        is_wrong = ~(gap <= TOLERANCE * recent + round_off[step])
        if is_wrong.any():
            at = int(is_wrong.argmax())
            return Mismatch(step, at, float(gap[at] / max(size[at], norm(found)[at])))
    return None


def _explain_loop(record: Record) -> Loop | None:
    steps = np.flatnonzero(record.stepped.any(1))
    period = int(steps[-1] - steps[-2]) if len(steps) > 1 else int(steps[0]) + 1
    if steps[0] >= period or not np.array_equal(steps, range(steps[0], len(record.losses), period)):
        return None
    sums = np.add.reduceat(record.gradients[: steps[-1] + 1], [0, *steps[:-1] + 1])
    sizes = np.add.reduceat(norm(record.gradients[: steps[-1] + 1]), [0, *steps[:-1] + 1])
    seen = record.seen[steps]
    leftovers = np.concatenate([np.zeros_like(seen[:1]), seen[:-1]])
    for is_cleared in (True, False):
        total = sums if is_cleared else sums + leftovers
        round_off = 1e-6 * (sizes + (0 if is_cleared else norm(leftovers)))
        fitted = float((seen[0] * total[0]).sum() / (total[0] ** 2).sum()) if total[0].any() else 1
        for factor in (1.0, 1 / period, fitted):
            for clipping, expected in _clippings(factor * total, record, steps):
                if (norm(seen - expected) <= TOLERANCE * norm(seen) + round_off).all():
                    return Loop(period, is_cleared, factor, clipping)
    return None


def _clippings(
    gradients: Tensor, record: Record, steps: Tensor
) -> Iterator[tuple[Clipping | None, Tensor]]:
    """Yield each kind of clipping, with what it would have made of the gradients.

    A gradient may have been shortened only where the norm that the optimizer saw is at the limit.
    """
    yield None, gradients
    seen = record.seen[steps]
    for kind, norms in (
        ("together", record.total_norms[steps, None]),
        ("each", record.norms[steps]),
    ):
        is_at_limit = norms >= (1 - NORM_TOLERANCE) * norms.max()
        axes = (1, 2) if kind == "together" else (2,)
        lengths = [np.sqrt((each**2).sum(axes, keepdims=True)) for each in (seen, gradients)]
        shrinkage = np.minimum(lengths[0] / np.maximum(lengths[1], 1e-300), 1)
        clipped = gradients * np.where(is_at_limit[..., None], shrinkage, 1)
        if norms.any():
            yield Clipping(kind, _rounded(norms.max())), clipped
    if limit := np.abs(seen).max():
        yield Clipping("values", _rounded(limit)), gradients.clip(-limit, limit)


def _rounded(limit: float) -> float:
    return float(f"{limit:.4g}")
