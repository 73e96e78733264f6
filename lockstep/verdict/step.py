"""Is one recorded step right? A second implementation computes it again from the same state.

The gradients and the update are checked apart. Adam turns a gradient of pure round-off into a
real step, so the two optimizers must be given the very same gradients.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lockstep.verdict.nudging import nudges
from lockstep.verdict.tolerance import (
    NUDGE_FACTOR,
    OWN_NOISE,
    SATURATED,
    SMALLEST_GRADIENT,
    SMALLEST_GRADIENT_SHARE,
    TOLERANCES,
    Tolerances,
    gap,
    gaps,
    largest,
    rounding_of_constants,
)
from lockstep.verdict.types import Difference, Phase, tensor_label
from lockstep_spec import Batch, Record, Spec, State, Steps, Trainer
from lockstep_spec.spec import Precision

Quantity = tuple[Phase, str]


class Step(NamedTuple):
    """What goes into a step."""

    spec: Spec
    before: State
    batch: Batch

    @property
    def tolerances(self) -> Tolerances:
        return TOLERANCES[self.spec.precision]

    def taken_by(self, trainer: Trainer) -> Record:
        trainer.load(self.before)
        return trainer.trace(Steps.of(self.batch))[0]

    def nudged(self, least: float = 0.0) -> Iterator["Step"]:
        """Not the targets: a label just under 1 can be read as 0, which would excuse any bug."""
        for before, x in nudges(self.before, self.batch.x, self.tolerances.nudge, least):
            yield Step(self.spec, before, self.batch._replace(x=x))


def check_step(
    step: Step,
    record: Record,
    author: Trainer,
    checker: Trainer,
    in_float64: Sequence[Trainer] = (),
) -> Difference | None:
    """Return the first place where a second implementation contradicts the author's record.

    For a step in float32, `in_float64` holds the author and the checker in that precision.
    """
    difference = _check_gradients(step, record, author, checker, in_float64)
    return difference or _check_update(step, record, checker)


def _check_gradients(
    step: Step, record: Record, author: Trainer, checker: Trainer, in_float64: Sequence[Trainer]
) -> Difference | None:
    again = step.taken_by(checker)
    found = _gaps(step, record, again)
    scales = _scales(again, list(found), step.spec.precision)
    allowed = {quantity: step.tolerances.gradient * scale for quantity, scale in scales.items()}

    def beyond() -> list[Quantity]:
        """Layer outputs only locate a difference that has reached something that lasts."""
        quantities = [quantity for quantity in found if found[quantity] > allowed[quantity]]
        return quantities if any(name not in record.outputs for _, name in quantities) else []

    def allow(changes: dict[Quantity, float], limit: float = math.inf) -> None:
        for quantity, scale in scales.items():
            allowed[quantity] += min(NUDGE_FACTOR * changes.get(quantity, 0), limit * scale)

    if beyond():
        allow(_sensitivity(step, checker, _least_nudge(step, [record, again])))
    if beyond() and in_float64:
        allow(_round_off_in_float32(step, *in_float64))
    elif beyond():
        allow(_sensitivity(step, author, least=0), OWN_NOISE)
    return next((Difference(*quantity, found[quantity]) for quantity in beyond()), None)


def _gaps(step: Step, a: Record, b: Record) -> dict[Quantity, float]:
    """In the order of computing, so that the first to differ is the origin of the rest: forward
    through the layers, the loss, then backward through the layers."""
    found: dict[Quantity, float] = {}
    for layer, output in a.outputs.items():
        if layer in b.outputs:  # an implementation need not record every layer
            found["forward", layer] = gap(output, b.outputs[layer])
    for name in step.before.statistics:
        found["forward", name] = gap(a.state.statistics.get(name), b.state.statistics.get(name))
    found["loss", "loss"] = gap(a.loss, b.loss)
    for name in sorted(step.before.weights, key=_position, reverse=True):
        found["gradient", name] = gap(a.gradients.get(name), b.gradients.get(name))
    return found


def _position(name: str) -> tuple[int, bool]:
    return int("".join(filter(str.isdigit, name))), name.startswith("norm")


def _scales(
    record: Record, quantities: list[Quantity], precision: Precision
) -> dict[Quantity, float]:
    """Return the size that each quantity's tolerance is a share of.

    In float32, a floor of 1 would hide the whole gradient of a deep network's first layers, of
    which Adam makes full steps. So there each gradient is held to its own size, unless a unit may
    be saturated: its slope, such as 1 - a^2, is then mostly the round-off of 1.
    """
    values = record.outputs | record.state.statistics | {"loss": np.array(record.loss)}
    of_all = largest(record.gradients.values())

    may_be_saturated = not record.outputs or largest(record.outputs.values()) > SATURATED

    def scale(phase: Phase, name: str) -> float:
        if phase != "gradient":
            return max(1, largest([values[name]]))
        if precision == "float64" or may_be_saturated:
            return max(1, of_all)
        own = largest([record.gradients.get(name, 0)])
        return max(own, SMALLEST_GRADIENT_SHARE * of_all, SMALLEST_GRADIENT)

    return {quantity: scale(*quantity) for quantity in quantities}


def _least_nudge(step: Step, records: list[Record]) -> float:
    """Return how far to move a value of 0, which a relative nudge would leave where it is.

    In float64, 0 is only in doubt where some output has underflowed, so a wrong slope at exactly 0
    is found. In float32 it always is: the tail of GELU, say, is round-off of either sign.
    """
    if step.spec.precision == "float32":
        return step.tolerances.nudge
    smallest = step.tolerances.underflow
    sizes = (np.abs(output) for record in records for output in record.outputs.values())
    return smallest * any(np.any((size > 0) & (size < smallest)) for size in sizes)


def _sensitivity(step: Step, trainer: Trainer, least: float) -> dict[Quantity, float]:
    """Return how far each quantity moves when the inputs move by a little more than round-off.

    At a kink, such as ReLU's, that is a jump, and either side of it is a correct answer.
    """
    plain = step.taken_by(trainer)
    changes = [_gaps(step, plain, each.taken_by(trainer)) for each in step.nudged(least)]
    # One that moves without a nudge, say by adding up gradients, excuses nothing with that.
    if any(_gaps(step, plain, step.taken_by(trainer)).values()):
        return {}
    return _largest_of_each(changes)


def _round_off_in_float32(step: Step, author: Trainer, checker: Trainer) -> dict[Quantity, float]:
    """Estimate how far two correct formulas can part in float32, from how far they do in float64.

    One of them may lose digits where no nudge shows it, as Keras' BatchNorm does on equal rows.
    A mistake that exists only in float32 leaves no trace here, and so is not excused.
    """
    batch = step.batch
    x, y, *masks = (each.astype(np.float64) for each in (batch.x, batch.y, *batch.masks))
    batch = batch._replace(x=x, y=y, masks=tuple(masks))
    exact = Step(step.spec, step.before.astype("float64"), batch)
    found = [_gaps(step, each.taken_by(author), each.taken_by(checker)) for each in exact.nudged()]
    coarser = float(np.finfo(np.float32).eps / np.finfo(np.float64).eps)
    return {quantity: coarser * size for quantity, size in _largest_of_each(found).items()}


def _largest_of_each(found: list[dict[Quantity, float]]) -> dict[Quantity, float]:
    return {quantity: largest(each[quantity] for each in found) for quantity in found[0]}


def _check_update(step: Step, record: Record, checker: Trainer) -> Difference | None:
    checker.load(step.before)
    checker.update(record.gradients, step.batch.rate)
    ours, theirs = record.state.tensors(), checker.state().tensors()
    tolerances = step.tolerances
    share_of_change = rounding_of_constants(step.spec.optimizer, step.spec.precision)
    for kind, before in {"weights": step.before.weights, **step.before.moments}.items():
        found = gaps(ours[kind], theirs[kind])
        for name, tensor in before.items():
            after = theirs[kind][name]
            allowed = tolerances.update * largest([tensor, after]) + tolerances.underflow
            if found[name] > allowed + share_of_change * largest([after - tensor]):
                return Difference("update", tensor_label(kind, name), found[name])
    return None
