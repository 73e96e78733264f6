"""The trainer, which keeps the state and has a runner take the steps that `step.py` defines.

A runner takes the steps of `train` and of `trace` with the same compiled code, so their results
are identical.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import numpy as np

from jax_impl import compiling
from jax_impl.batches import BatchRunner, fill_up
from jax_impl.blocks import Packer
from jax_impl.compiling import Compiled
from jax_impl.loop import Function, LoopRunner
from jax_impl.step import Pass, Step
from jax_impl.vector import FlatState
from lockstep_spec import Array, Rate, Record, Spec, State, Steps, Tensors

# Predictions are made for a fixed number of rows at a time, so that they are compiled once.
MIN_PREDICTED_ROWS, MAX_PREDICTED_ROWS = 16, 1024
PREDICTED_VALUES = 2**18  # in the widest layer

compiling.start()


class JaxTrainer:
    """The JAX implementation of `lockstep_spec.Trainer`."""

    stacks = True
    stacks_rates = True

    step_class: ClassVar[type[Step]] = Step
    block_values: ClassVar[int] = 2**19  # the most data that one call of the loop gets
    # On a CPU, `vmap` calls a library for each seed's matrices. A loop over the seeds is faster.
    uses_vmap: ClassVar[bool] = jax.default_backend() != "cpu"

    def __init__(self, spec: Spec, stack: tuple[int, ...] = ()) -> None:
        self.spec, self.stack, self.dtype = spec, stack, spec.precision
        self.step = step = self.step_class(spec)
        self.runner = (
            LoopRunner(step, Packer(stack, self.dtype, self.block_values), self.each_seed)
            if spec.network.input.kind == "vector"
            else BatchRunner(step)
        )
        self.flat: FlatState  # the state, which `load` sets
        self._descend = Compiled(self.each_seed(step.descend))
        self._predict = Compiled(step.predict)

    def each_seed(self, function: Function) -> Function:
        """Return a function of one seed's arrays as a function of this trainer's."""
        if not self.stack:
            return function
        if self.uses_vmap:
            return jax.vmap(function)
        return lambda *arrays: jax.lax.map(lambda own: function(*own), arrays)

    def train(self, steps: Steps) -> Array:
        self.flat, losses = self.runner.train(self.flat, steps)
        return losses

    def trace(self, steps: Steps) -> list[Record]:
        records, passes = [], self.runner.trace(self.flat, steps)
        for (self.flat, result), rows in zip(passes, steps.sizes, strict=True):
            records.append(self._record(result, rows))
        return records

    def update(self, gradients: Tensors, rate: Rate) -> None:
        rates = np.full((*self.stack, 1), rate, self.dtype)
        self.flat = self._descend(self.flat, self._pack(gradients), rates)

    def outputs(self, x: Array) -> Array:
        rows = PREDICTED_VALUES // max(self.spec.network.working_sizes)
        rows = max(MIN_PREDICTED_ROWS, min(MAX_PREDICTED_ROWS, rows))
        x = x.astype(self.spec.input_dtype, copy=False)
        parts = [
            self._predict(self.flat.weights, self.flat.statistics, fill_up(x[i : i + rows], rows))
            for i in range(0, len(x), rows)
        ]
        return np.concatenate(parts)[: len(x)]

    def state(self) -> State:
        flat, unpack = self.flat, self.step.packing.unpack
        moments = {name: unpack(flat.moments[name]) for name in self.spec.optimizer.moments}
        statistics = {
            name: np.array(flat.statistics[name]) for name in self.spec.network.statistics
        }
        return State(np.asarray(flat.step).item(0), unpack(flat.weights), moments, statistics)

    def load(self, state: State) -> None:
        self.flat = FlatState(
            np.full(self.stack, state.step, np.int32),
            self._pack(state.weights),
            {name: self._pack(tensors) for name, tensors in state.moments.items()},
            {name: tensor.astype(self.dtype) for name, tensor in state.statistics.items()},
        )

    def _pack(self, tensors: Tensors) -> Array:
        return self.step.packing.pack(tensors, self.stack).astype(self.dtype, copy=False)

    def _record(self, result: Pass, rows: int) -> Record:
        """Return the record of the step that was just taken, without any rows of padding."""
        real_rows = (*(slice(None) for _ in self.stack), slice(rows))

        def by_layer(arrays: Mapping[str, Any]) -> Tensors:
            names = (node.name for node in self.spec.network.nodes if node.name in arrays)
            return {name: arrays[name][real_rows].copy() for name in names}

        gradients = self.step.packing.unpack(result.gradient)
        outputs, input_gradients = by_layer(result.outputs), by_layer(result.input_gradients)
        return Record(outputs, result.loss.tolist(), gradients, self.state(), input_gradients)
