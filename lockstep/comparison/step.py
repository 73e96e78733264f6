"""Is one recorded step right? A second implementation computes it again from the same state.

The gradients and the update are checked apart. Adam turns a gradient of pure round-off into a
real step, so the two optimizers must be given the very same gradients.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lockstep.comparison import tolerance
from lockstep.comparison.tolerance import gap, gaps, largest
from lockstep.comparison.verdict import Difference, Phase
from lockstep_spec import Array, Batch, Record, State, Steps, Trainer

Quantity = tuple[Phase, str]


class Step(NamedTuple):
    """What goes into a step."""

    before: State
    batch: Batch

    def taken_by(self, trainer: Trainer) -> Record:
        trainer.load(self.before)
        return trainer.trace(Steps.of(self.batch))[0]

    def nudged(self, seed: int, sign: int, least: float) -> "Step":
        random = np.random.default_rng(seed)

        def nudge(values: Array) -> Array:
            distance = tolerance.NUDGE * np.abs(values) + least
            return values + sign * distance * random.choice([-1, 1], values.shape)

        weights = {name: nudge(weight) for name, weight in self.before.weights.items()}
        # Not the targets: a label just under 1 can be read as 0, a jump that would excuse any bug.
        batch = self.batch._replace(x=nudge(self.batch.x))
        return Step(replace(self.before, weights=weights), batch)


def check_step(step: Step, record: Record, author: Trainer, second: Trainer) -> Difference | None:
    """The first place where the second implementation contradicts the author's record."""
    return _check_gradients(step, record, author, second) or _check_update(step, record, second)


def _check_gradients(
    step: Step, record: Record, author: Trainer, second: Trainer
) -> Difference | None:
    again = step.taken_by(second)
    found = _gaps(step, record, again)
    allowed = _allowances(again, list(found))

    def beyond() -> list[Quantity]:
        """Layer outputs only locate a difference that has reached something that lasts."""
        quantities = [quantity for quantity in found if found[quantity] > allowed[quantity]]
        return quantities if any(name not in record.outputs for _, name in quantities) else []

    if beyond():
        # A relative nudge leaves 0 at 0. That is only in doubt where some output has underflowed.
        least = tolerance.UNDERFLOW if _underflows(record) or _underflows(again) else 0.0
        changes = [_sensitivity(step, trainer, least) for trainer in (author, second)]
        for quantity in allowed:
            change = largest(each.get(quantity, 0) for each in changes)
            allowed[quantity] += tolerance.NUDGE_FACTOR * change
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


def _allowances(record: Record, quantities: list[Quantity]) -> dict[Quantity, float]:
    scales = {"loss": largest([record.loss]), "gradient": largest(record.gradients.values())}
    forward = record.outputs | record.state.statistics
    return {
        (phase, name): tolerance.GRADIENT
        * max(1, scales[phase] if phase in scales else largest([forward[name]]))
        for phase, name in quantities
    }


def _underflows(record: Record) -> bool:
    sizes = map(np.abs, record.outputs.values())
    return any(np.any((size > 0) & (size < tolerance.UNDERFLOW)) for size in sizes)


def _sensitivity(step: Step, trainer: Trainer, least: float) -> dict[Quantity, float]:
    """How far each quantity moves when the step's inputs move by a little more than round-off.

    At a kink, such as ReLU's, that is a jump, and either side of it is a correct answer.
    """
    plain = step.taken_by(trainer)
    changes = [
        _gaps(step, plain, step.nudged(pair, sign, least).taken_by(trainer))
        for pair in range(tolerance.NUDGE_PAIRS)
        for sign in (1, -1)
    ]
    # One that moves without a nudge, say by adding up gradients, must not excuse itself with that.
    if any(_gaps(step, plain, step.taken_by(trainer)).values()):
        return {}
    return {quantity: largest(each[quantity] for each in changes) for quantity in changes[0]}


def _check_update(step: Step, record: Record, second: Trainer) -> Difference | None:
    second.load(step.before)
    second.update(record.gradients, step.batch.rate)
    ours, theirs = record.state.tensors(), second.state().tensors()
    for kind, before in {"weights": step.before.weights, **step.before.moments}.items():
        found = gaps(ours[kind], theirs[kind])
        for name, tensor in before.items():
            scale = largest([tensor, theirs[kind][name]])
            if found[name] > tolerance.UPDATE * scale + tolerance.UNDERFLOW:
                label = name if kind == "weights" else f"{name} (the optimizer's {kind})"
                return Difference("update", label, found[name])
    return None
