"""All random draws and learning rates of a run, so that every implementation gets the same."""

from collections.abc import Iterator

import numpy as np

from lockstep_spec.initial import initial_state
from lockstep_spec.layers import Dropout
from lockstep_spec.network import Node
from lockstep_spec.schedule import Schedule
from lockstep_spec.spec import Spec
from lockstep_spec.trainer import Array, State, Steps, Tensors

# A block of steps stays within both limits, unless a single batch is larger.
BLOCK_VALUES = 2**20
BLOCK_STEPS = 1024


class Plan:
    """The initial weights and every batch of a run, as functions of the seed and the step.

    Nothing depends on earlier calls, so any range of steps can be generated again.
    Steps count from 0 here, and ranges exclude `stop`.
    """

    row_axis = 0

    def __init__(self, spec: Spec, schedule: Schedule, x: Array, y: Array) -> None:
        self.spec = spec
        self.schedule = schedule
        self.x, self.y = x, y
        self.batch_size = schedule.batch_rows(len(x))
        self.steps_per_epoch = -(-len(x) // self.batch_size)
        if spec.network.has_batch_norm:  # one row has no variance, so it joins the previous batch
            if self.batch_size == 1:
                raise ValueError("BatchNorm needs batches of at least 2 rows.")
            if len(x) % self.batch_size == 1:
                self.steps_per_epoch -= 1
        self.total_steps = schedule.epochs * self.steps_per_epoch

        self._dropouts = spec.network.nodes_of(Dropout)
        mask_values = sum(node.output.size for node in self._dropouts)
        self.step_values = self.batch_size * (spec.network.input.size + y.shape[1] + mask_values)
        self._cached_order = (-1, np.arange(0))

    @property
    def block_steps(self) -> int:
        """Return the number of steps in a full block."""
        return max(1, min(BLOCK_STEPS, BLOCK_VALUES // self.step_values))

    def initial_state(self) -> State:
        return initial_state(self.spec, self.schedule)

    def sizes(self, start: int, stop: int) -> Array:
        """Return each step's batch size. An epoch's last batch takes the remaining rows."""
        return np.diff(self._rows_before(np.arange(start, stop + 1)))

    def steps(self, start: int, stop: int) -> Steps:
        """Return the batches of these steps, which may span epochs."""
        first, end = self._rows_before(np.array([start, stop])).tolist()
        rows, masks = self.draws(first, end)
        # `take` is far quicker than x[rows].
        x = self.x.take(rows, axis=0).astype(self.spec.input_dtype, copy=False)
        y = self.y.take(rows, axis=0).astype(self.spec.precision, copy=False)
        sizes, rates = self.sizes(start, stop), self.rates(start, stop)
        return Steps(x, y, sizes, rates, masks, self.batch_size, self.row_axis)

    def rates(self, start: int, stop: int) -> Array:
        return self.schedule.rates(start, stop, self.steps_per_epoch)

    def draws(self, first: int, end: int) -> tuple[Array, Tensors]:
        """Return the row indices and each layer's dropout masks for a part of the run.

        `first` and `end` count the rows that the run has processed, across epochs.
        """
        count = len(self.x)
        rows = np.concatenate(
            [
                self._row_order(epoch)[max(first - epoch * count, 0) : end - epoch * count]
                for epoch in range(first // count, (end - 1) // count + 1)
            ]
        )
        return rows, {
            node.name: self._dropout_masks(node, number, first, end)
            for number, node in enumerate(self._dropouts)
        }

    def blocks(self, start: int, stop: int, most_steps: int = BLOCK_STEPS) -> Iterator[Steps]:
        """Yield the same batches as `steps`, in blocks of bounded memory."""
        length = min(most_steps, self.block_steps)
        for first in range(start, stop, length):
            yield self.steps(first, min(first + length, stop))

    def _rows_before(self, step: Array) -> Array:
        """Return how many rows the run has processed before each of these steps."""
        epoch, batch = np.divmod(step, self.steps_per_epoch)
        return epoch * len(self.x) + batch * self.batch_size

    def _row_order(self, epoch: int) -> Array:
        """Return the order of the rows in an epoch. The latest order is cached."""
        shuffled = self.schedule.shuffle and self.steps_per_epoch > 1
        epoch = epoch if shuffled else 0
        if self._cached_order[0] != epoch:
            order = np.arange(len(self.x))
            if shuffled:
                np.random.Generator(self.schedule.bits("order", epoch)).shuffle(order)
            self._cached_order = (epoch, order)
        return self._cached_order[1]

    def _dropout_masks(self, node: Node[Dropout], number: int, first: int, end: int) -> Array:
        """Return a layer's dropout masks for this range of processed rows."""
        # Each element uses one draw of the layer's random stream, so it can skip to any row.
        bits = self.schedule.bits("dropout", number).advance(first * node.output.size)
        kept = np.random.Generator(bits).random((end - first, *node.output.axes)) >= node.spec.rate
        return (kept / (1 - node.spec.rate)).astype(self.spec.precision, copy=False)
