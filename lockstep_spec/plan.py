"""Everything random or scheduled, decided once so that every implementation gets the same."""

from collections.abc import Iterator

import numpy as np

from lockstep_spec.initial import initial_state
from lockstep_spec.schedule import Schedule
from lockstep_spec.spec import LayerSpec, Spec
from lockstep_spec.trainer import Array, State, Steps

# A block stays within both limits, unless a single batch is larger.
BLOCK_VALUES = 2**20
BLOCK_STEPS = 1024


class Plan:
    """The initial weights and every batch of a run, as functions of the seed and the step.

    Nothing depends on what was asked for before, so any stretch of a run can be made again.
    Steps count from 0 here, and `stop` is never included.
    """

    def __init__(self, spec: Spec, schedule: Schedule, x: Array, y: Array) -> None:
        self.spec = spec
        self.schedule = schedule
        self.x, self.y = x, y
        self.batch_size = schedule.batch_rows(len(x))
        self.steps_per_epoch = -(-len(x) // self.batch_size)
        if spec.network.has_batch_norm:  # a single row has no variance
            if self.batch_size == 1:
                raise ValueError("BatchNorm needs batches of at least 2 rows.")
            if len(x) % self.batch_size == 1:
                self.steps_per_epoch -= 1
        self.total_steps = schedule.epochs * self.steps_per_epoch

        self._masked = [layer for layer in spec.network.layers if layer.dropout]
        row_values = x.shape[1] + y.shape[1] + sum(layer.outputs for layer in self._masked)
        self.step_values = self.batch_size * row_values
        self._latest_order = (-1, np.arange(0))

    @property
    def block_steps(self) -> int:
        return max(1, min(BLOCK_STEPS, BLOCK_VALUES // self.step_values))

    def initial_state(self) -> State:
        return initial_state(self.spec, self.schedule)

    def sizes(self, start: int, stop: int) -> Array:
        """The rows in each step's batch. An epoch's last batch takes what is left."""
        return np.diff(self._rows_before(np.arange(start, stop + 1)))

    def steps(self, start: int, stop: int) -> Steps:
        """The batches of these steps, which may span epochs."""
        first, end = self._rows_before(np.array([start, stop])).tolist()
        rows, masks = self.draws(first, end)
        x, y = (  # `take` is far quicker than x[rows]
            values.take(rows, axis=0).astype(self.spec.precision, copy=False)
            for values in (self.x, self.y)
        )
        rates = self.schedule.rates(start, stop, self.steps_per_epoch)
        return Steps(x, y, self.sizes(start, stop), rates, masks, self.batch_size)

    def draws(self, first: int, end: int) -> tuple[Array, tuple[Array, ...]]:
        """What the seed decides for a stretch of the run, counted in rows: which rows they are,
        and each layer's dropout masks for them."""
        count = len(self.x)
        rows = np.concatenate(
            [
                self._order(epoch)[max(first - epoch * count, 0) : end - epoch * count]
                for epoch in range(first // count, (end - 1) // count + 1)
            ]
        )
        return rows, tuple(self._masks(layer, first, end) for layer in self._masked)

    def blocks(self, start: int, stop: int, most_steps: int = BLOCK_STEPS) -> Iterator[Steps]:
        """The same batches as `steps`, in pieces of bounded memory."""
        length = min(most_steps, self.block_steps)
        for first in range(start, stop, length):
            yield self.steps(first, min(first + length, stop))

    def _rows_before(self, step: Array) -> Array:
        """How many rows the run has gone through before each of these steps."""
        epoch, batch = np.divmod(step, self.steps_per_epoch)
        return epoch * len(self.x) + batch * self.batch_size

    def _order(self, epoch: int) -> Array:
        shuffled = self.schedule.shuffle and self.steps_per_epoch > 1
        epoch = epoch if shuffled else 0
        if self._latest_order[0] != epoch:
            self._latest_order = (epoch, order := np.arange(len(self.x)))
            if shuffled:
                np.random.Generator(self.schedule.bits("order", epoch)).shuffle(order)
        return self._latest_order[1]

    def _masks(self, layer: LayerSpec, first: int, end: int) -> Array:
        """Each number takes one draw of the layer's stream, so any row can be jumped to."""
        bits = self.schedule.bits("dropout", layer.number).advance(first * layer.outputs)
        kept = np.random.Generator(bits).random((end - first, layer.outputs)) >= layer.dropout
        return (kept / (1 - layer.dropout)).astype(self.spec.precision, copy=False)
