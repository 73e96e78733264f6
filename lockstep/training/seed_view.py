"""Replaying one seed at the position in a stack where it was trained.

The verdict must cover the code that really ran. Also, PyTorch's round-off depends on the position,
and chaotic training would amplify the difference.
"""

from dataclasses import replace

import numpy as np

from lockstep.training.history import StackIndex
from lockstep_spec import Array, Rate, Record, State, Steps, Tensors, Trainer
from lockstep_spec.stack import unstack_state


class SeedView:
    """A `Trainer` for one position of a stack. The others get the same batches."""

    def __init__(self, stack: Trainer, single: Trainer, stack_index: StackIndex) -> None:
        self.stack, self.single = stack, single
        self.position, self.stack_size, self.rates_differ = stack_index

    def load(self, state: State) -> None:
        self.stack.load(state.map(self._broadcast))

    def state(self) -> State:
        return unstack_state(self.stack.state(), self.position)

    def train(self, steps: Steps) -> Array:
        return self.stack.train(self._broadcast_steps(steps))[:, self.position]

    def trace(self, steps: Steps) -> list[Record]:
        """Take each step on the whole stack, and return only this seed's records."""
        records = []
        for batch in steps:  # one at a time, since a record of the stack is many times as large
            [record] = self.stack.trace(self._broadcast_steps(Steps.of(batch)))
            outputs, gradients = self._select(record.outputs), self._select(record.gradients)
            loss = np.asarray(record.loss)[self.position].item()
            state = unstack_state(record.state, self.position)
            input_gradients = self._select(record.input_gradients)
            records.append(Record(outputs, loss, gradients, state, input_gradients))
        return records

    def update(self, gradients: Tensors, rate: Rate) -> None:
        stacked = {name: self._broadcast(gradient) for name, gradient in gradients.items()}
        self.stack.update(stacked, self._by_position(rate)[:, None] if self.rates_differ else rate)

    def outputs(self, x: Array) -> Array:
        self.single.load(self.state())
        return self.single.outputs(x)

    def _broadcast(self, values: Array) -> Array:
        return np.broadcast_to(values, (self.stack_size, *values.shape))

    def _broadcast_steps(self, steps: Steps) -> Steps:
        x, y = self._broadcast(steps.x), self._broadcast(steps.y)
        masks = {name: self._broadcast(mask) for name, mask in steps.masks.items()}
        rates = self._by_position(steps.rates) if self.rates_differ else steps.rates
        return replace(steps, x=x, y=y, rates=rates, masks=masks, row_axis=1)

    def _by_position(self, rates: Rate) -> Array:
        """Add an axis for the positions. The others get half the rate, so that a mix-up shows."""
        is_own = np.arange(self.stack_size) == self.position
        return np.multiply.outer(rates, np.where(is_own, 1.0, 0.5))

    def _select(self, tensors: Tensors) -> Tensors:
        return {name: tensor[self.position].copy() for name, tensor in tensors.items()}
