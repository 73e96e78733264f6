"""Running some steps of a plan again, from a given state."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lockstep.verdict.tolerance import (
    FLOAT64,
    Tolerances,
    gap,
    gaps,
    losses_match,
    models_match,
    moments_match,
)
from lockstep.verdict.types import Difference, tensor_label
from lockstep_spec import Array, Batch, Plan, Record, State, Trainer

MAX_TRACE_VALUES = 2**21  # in the records that are held in memory at once


class Segment(NamedTuple):
    """The losses of some consecutive steps, and the state after them."""

    losses: Array
    end: State

    def matches(self, other: "Segment", tolerances: Tolerances = FLOAT64) -> bool:
        return (
            losses_match(self.losses, other.losses, tolerances.interval)
            and models_match(self.end, other.end, tolerances.interval)
            and moments_match(self.end, other.end, tolerances.moments)
        )

    def largest_difference(self, other: "Segment") -> Difference:
        """Return the difference in the loss or tensor in which the two are furthest apart."""
        differences = [Difference("loss", "loss", gap(self.losses, other.losses))]
        other_tensors = other.end.tensors()
        for kind, tensors in self.end.tensors().items():
            for name, size in gaps(tensors, other_tensors.get(kind, {})).items():
                differences.append(Difference("update", tensor_label(kind, name), size))
        return max(differences, key=lambda difference: difference.gap)


def replay(trainer: Trainer, plan: Plan, start: State, stop: int) -> Segment:
    """Take the steps from `start` up to `stop` with `train()`, at full speed."""
    trainer.load(start)
    losses = [trainer.train(block) for block in plan.blocks(start.step, stop)]
    return Segment(np.concatenate(losses, dtype=np.float64), trainer.state())


def retrace(
    trainer: Trainer, plan: Plan, start: State, stop: int
) -> Iterator[tuple[Batch, Record]]:
    """Yield each step's batch and record. The caller may use the trainer between two of them."""
    network = plan.spec.network
    record_values = 4 * network.parameters + 2 * plan.batch_size * sum(network.working_sizes)
    state = start
    for block in plan.blocks(start.step, stop, max(1, MAX_TRACE_VALUES // record_values)):
        trainer.load(state)
        records = trainer.trace(block)
        yield from zip(block, records, strict=True)
        state = records[-1].state
