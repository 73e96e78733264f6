"""Is one recorded step right? A second implementation computes it again from the same state.

The gradients and the update are checked apart. Adam turns a gradient of pure round-off into a
real step, so the two optimizers must be given the very same gradients.
"""

from typing import NamedTuple

import numpy as np

from lockstep.comparison.nudging import nudges
from lockstep.comparison.tolerance import (
    NUDGE_FACTOR,
    TOLERANCES,
    Tolerances,
    gap,
    gaps,
    largest,
    rounding_of_constants,
)
from lockstep.comparison.verdict import Difference, Phase, tensor_label
from lockstep_spec import Batch, Record, Spec, State, Steps, Trainer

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


def check_step(step: Step, record: Record, checker: Trainer) -> Difference | None:
    """Return the first place where a second implementation contradicts the record of a step."""
    return _check_gradients(step, record, checker) or _check_update(step, record, checker)


def _check_gradients(step: Step, record: Record, checker: Trainer) -> Difference | None:
    again = step.taken_by(checker)
    found = _gaps(step, record, again)
    allowed = _allowances(again, list(found), step.tolerances.gradient)

    def beyond() -> list[Quantity]:
        """Layer outputs only locate a difference that has reached something that lasts."""
        quantities = [quantity for quantity in found if found[quantity] > allowed[quantity]]
        return quantities if any(name not in record.outputs for _, name in quantities) else []

    if beyond():
        # A relative nudge leaves 0 at 0. That is only in doubt where some output has underflowed.
        smallest = step.tolerances.underflow
        least = smallest if _underflows(record, smallest) or _underflows(again, smallest) else 0.0
        for quantity, change in _sensitivity(step, checker, least).items():
            if quantity in allowed:
                allowed[quantity] += NUDGE_FACTOR * change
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


def _allowances(record: Record, quantities: list[Quantity], share: float) -> dict[Quantity, float]:
    scales = {"loss": largest([record.loss]), "gradient": largest(record.gradients.values())}
    forward = record.outputs | record.state.statistics
    return {
        (phase, name): share
        * max(1, scales[phase] if phase in scales else largest([forward[name]]))
        for phase, name in quantities
    }


def _underflows(record: Record, smallest: float) -> bool:
    sizes = map(np.abs, record.outputs.values())
    return any(np.any((size > 0) & (size < smallest)) for size in sizes)


def _sensitivity(step: Step, checker: Trainer, least: float) -> dict[Quantity, float]:
    """Return how far each quantity moves when the inputs move by a little more than round-off.

    At a kink, such as ReLU's, that is a jump, and either side of it is a correct answer. Only the
    checker is asked, or a noisy implementation would be excused by its own noise.
    """
    plain, changes = step.taken_by(checker), []
    # Not the targets: a label just under 1 can be read as 0, a jump that would excuse any bug.
    for before, x in nudges(step.before, step.batch.x, step.tolerances.nudge, least):
        nudged = Step(step.spec, before, step.batch._replace(x=x))
        changes.append(_gaps(step, plain, nudged.taken_by(checker)))
    # One that moves without a nudge, say by adding up gradients, excuses nothing with that.
    if any(_gaps(step, plain, step.taken_by(checker)).values()):
        return {}
    return {quantity: largest(each[quantity] for each in changes) for quantity in changes[0]}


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
