"""Running a stretch of a plan again, from a given state."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lockstep.comparison.tolerance import RUN, losses_match, models_match, moments_match
from lockstep_spec import Array, Batch, Plan, Record, State, Trainer

TRACE_VALUES = 2**21  # the size of the records held at once


class Stretch(NamedTuple):
    losses: Array
    end: State

    def matches(self, other: "Stretch", within: float = RUN) -> bool:
        return (
            losses_match(self.losses, other.losses, within)
            and models_match(self.end, other.end, within)
            and moments_match(self.end, other.end)
        )


def replay(trainer: Trainer, plan: Plan, start: State, stop: int) -> Stretch:
    """At full speed, as in training."""
    trainer.load(start)
    losses = [trainer.train(block) for block in plan.blocks(start.step, stop)]
    return Stretch(np.concatenate(losses, dtype=np.float64), trainer.state())


def retrace(
    trainer: Trainer, plan: Plan, start: State, stop: int
) -> Iterator[tuple[Batch, Record]]:
    """With a record of each step. The trainer may be put to other uses between two of them."""
    network = plan.spec.network
    record_values = 4 * network.parameters + 4 * plan.batch_size * sum(network.sizes)
    state = start
    for block in plan.blocks(start.step, stop, most_steps=max(1, TRACE_VALUES // record_values)):
        trainer.load(state)
        records = trainer.trace(block)
        yield from zip(block, records, strict=True)
        state = records[-1].state
