"""One seat of a stack, as a trainer.

A seed that was trained in a stack must be replayed there. That is the code that a verdict vouches
for, and in PyTorch the last bits depend on the seat, which chaotic training would magnify.
"""

from dataclasses import replace

import numpy as np

from lockstep.training.history import StackIndex
from lockstep_spec import Array, Record, State, Steps, Tensors, Trainer
from lockstep_spec.stack import unstack_state


class SeedView:
    """Every other seat is given the same numbers."""

    def __init__(self, stack: Trainer, single: Trainer, stack_index: StackIndex) -> None:
        self.stack, self.single, self.stack_index = stack, single, stack_index

    def load(self, state: State) -> None:
        self.stack.load(state.map(self._for_all))

    def state(self) -> State:
        return unstack_state(self.stack.state(), self.stack_index.position)

    def train(self, steps: Steps) -> Array:
        return self.stack.train(self._steps_for_all(steps))[:, self.stack_index.position]

    def trace(self, steps: Steps) -> list[Record]:
        records = []
        for batch in steps:  # one at a time, since a record of the stack is many times as large
            [record] = self.stack.trace(self._steps_for_all(Steps.of(batch)))
            outputs, gradients = self._own(record.outputs), self._own(record.gradients)
            loss = np.asarray(record.loss)[self.stack_index.position].item()
            state = unstack_state(record.state, self.stack_index.position)
            records.append(Record(outputs, loss, gradients, state))
        return records

    def update(self, gradients: Tensors, rate: float) -> None:
        self.stack.update({name: self._for_all(each) for name, each in gradients.items()}, rate)

    def outputs(self, x: Array) -> Array:
        self.single.load(self.state())
        return self.single.outputs(x)

    def _for_all(self, values: Array) -> Array:
        return np.broadcast_to(values, (self.stack_index.seeds, *values.shape))

    def _steps_for_all(self, steps: Steps) -> Steps:
        x, y, *masks = map(self._for_all, (steps.x, steps.y, *steps.masks))
        return replace(steps, x=x, y=y, masks=tuple(masks))

    def _own(self, tensors: Tensors) -> Tensors:
        return {name: tensor[self.stack_index.position].copy() for name, tensor in tensors.items()}
