"""Everything random or scheduled, decided once so that every implementation gets the same."""

from collections.abc import Iterator

import numpy as np

from lockstep_spec.spec import Schedule, Spec
from lockstep_spec.trainer import Array, State, Steps

# A block stays within both limits, unless a single batch is larger.
BLOCK_VALUES = 2**20
BLOCK_STEPS = 1024

# Each use of randomness has its own stream, so that adding one never moves another.
WEIGHTS_STREAM, ORDER_STREAM = range(2)


class Plan:
    """The initial weights and every batch of a run, as functions of the seed and the step.

    Nothing depends on what was asked for before, so any stretch of a run can be made again.
    Steps count from 0 here, and `stop` is never included.
    """

    def __init__(self, spec: Spec, schedule: Schedule, x: Array, y: Array) -> None:
        self.spec = spec
        self.schedule = schedule
        self.x = x.astype(spec.precision, copy=False)
        self.y = y.astype(spec.precision, copy=False)
        self.batch_size = min(schedule.batch_size or len(x), len(x))
        self.steps_per_epoch = -(-len(x) // self.batch_size)
        self.total_steps = schedule.epochs * self.steps_per_epoch
        batch_values = self.batch_size * (x.shape[1] + y.shape[1])
        self.block_steps = max(1, min(BLOCK_STEPS, BLOCK_VALUES // batch_values))
        self._latest_order = (-1, np.arange(len(x)))

    def initial_state(self) -> State:
        """Glorot uniform weights, with biases and moments at zero."""
        weights = {}
        for number, inputs, outputs, _ in self.spec.network.layers:
            limit = np.sqrt(6 / (inputs + outputs))
            weight = self._random(WEIGHTS_STREAM, number).uniform(-limit, limit, (inputs, outputs))
            weights[f"dense{number}.weight"] = weight.astype(self.spec.precision)
            weights[f"dense{number}.bias"] = np.zeros(outputs, self.spec.precision)
        moments = {
            moment: {name: np.zeros_like(weight) for name, weight in weights.items()}
            for moment in self.spec.optimizer.moments
        }
        return State(0, weights, moments)

    def sizes(self, start: int, stop: int) -> Array:
        """The rows in each step's batch. An epoch's last batch takes what is left."""
        rows_before = np.arange(start, stop) % self.steps_per_epoch * self.batch_size
        return np.minimum(self.batch_size, len(self.x) - rows_before)

    def steps(self, start: int, stop: int) -> Steps:
        """The batches of these steps, which may span epochs."""
        pieces = []
        for epoch in range(start // self.steps_per_epoch, (stop - 1) // self.steps_per_epoch + 1):
            first = epoch * self.steps_per_epoch
            piece = slice(max(start - first, 0) * self.batch_size, (stop - first) * self.batch_size)
            pieces.append(self._order(epoch)[piece])
        rows = np.concatenate(pieces)
        rates = np.full(stop - start, self.schedule.rate, np.float64)
        return Steps(self.x[rows], self.y[rows], self.sizes(start, stop), rates)

    def blocks(self, start: int, stop: int, most_steps: int = BLOCK_STEPS) -> Iterator[Steps]:
        """The same batches as `steps`, in pieces of bounded memory."""
        length = min(most_steps, self.block_steps)
        for first in range(start, stop, length):
            yield self.steps(first, min(first + length, stop))

    def _order(self, epoch: int) -> Array:
        shuffled = self.schedule.shuffle and self.steps_per_epoch > 1
        if shuffled and self._latest_order[0] != epoch:
            self._latest_order = (epoch, self._random(ORDER_STREAM, epoch).permutation(len(self.x)))
        return self._latest_order[1]

    def _random(self, stream: int, number: int) -> np.random.Generator:
        sequence = np.random.SeedSequence(self.schedule.seed, spawn_key=(stream, number))
        return np.random.default_rng(sequence)
