"""The trainer: it keeps the state on JAX's device, and has a runner take the steps.

A runner takes the steps of `train` and of `trace` with the same compiled code, so their results
are identical.
"""

from typing import Any, ClassVar

import jax
import numpy as np

from jax_impl import compiling
from jax_impl.batches import BatchRunner
from jax_impl.blocks import SEED_AXES, BlockRunner
from jax_impl.network import Builders
from jax_impl.step import Pass, Step
from jax_impl.vector import FlatState
from lockstep_spec import Array, Rate, Record, Spec, State, Steps, Tensors

compiling.configure()


class JaxTrainer:
    """The JAX implementation of `lockstep_spec.Trainer`."""

    stacks = True
    stacks_rates = True

    step_class: ClassVar[type[Step]] = Step
    overrides: ClassVar[Builders] = {}  # the builders to use instead of those in `BUILDERS`
    block_values: ClassVar[int] = 2**18  # the most data for one call. It should fit a CPU's cache

    def __init__(self, spec: Spec, stack: tuple[int, ...] = ()) -> None:
        self.spec, self.stack = spec, stack
        self.step = step = self.step_class(spec, self.overrides)
        self.runner: BlockRunner | BatchRunner
        if spec.network.input.kind == "vector":
            self.runner = BlockRunner(step, stack, self.block_values)
        else:
            self.runner = BatchRunner(step)
        self._predict = jax.jit(step.predict)
        self._descend = jax.jit(
            jax.vmap(step.descend, (SEED_AXES, 0, 0), SEED_AXES) if stack else step.descend
        )

    def train(self, steps: Steps) -> Array:
        self.flat, losses = self.runner.train(self.flat, steps)
        return losses

    def trace(self, steps: Steps) -> list[Record]:
        records = []
        for (state, result), rows in zip(
            self.runner.trace(self.flat, steps), steps.sizes, strict=True
        ):
            self.flat = state
            records.append(self._record(result, rows))
        return records

    def update(self, gradients: Tensors, rate: Rate) -> None:
        rates = np.broadcast_to(rate, (*self.stack, 1))[..., 0].astype(self.spec.precision)
        self.flat = self._descend(self.flat, self._pack(gradients), rates)

    def outputs(self, x: Array) -> Array:
        size = max(16, min(1024, 2**18 // max(self.spec.network.working_sizes)))
        parts = []
        for start in range(0, len(x), size):
            part = x[start : start + size]
            if len(part) < size:
                part = part[np.arange(size) % len(part)]
            parts.append(self._predict(self.flat, part))
        return np.concatenate(parts)[: len(x)]

    def state(self) -> State:
        step, weights, moments, statistics = self.flat
        unpack = self.step.packing.unpack
        moments = {name: unpack(moments[name]) for name in self.spec.optimizer.moments}
        statistics = {name: np.array(statistics[name]) for name in self.spec.network.statistics}
        return State(int(step), unpack(weights), moments, statistics)

    def load(self, state: State) -> None:
        moments = {name: self._pack(tensors) for name, tensors in state.moments.items()}
        statistics = {n: t.astype(self.spec.precision) for n, t in state.statistics.items()}
        flat = FlatState(np.int32(state.step), self._pack(state.weights), moments, statistics)
        self.flat: FlatState = jax.device_put(flat)

    def _pack(self, tensors: Tensors) -> Array:
        return self.step.packing.pack(tensors, self.stack).astype(self.spec.precision, copy=False)

    def _record(self, result: Pass, rows: int) -> Record:
        """Return the record of the step that was just taken, without any rows of padding."""
        real = (*(slice(None) for _ in self.stack), slice(rows))

        def by_layer(arrays: dict[str, Any]) -> Tensors:
            names = (node.name for node in self.spec.network.nodes if node.name in arrays)
            return {name: np.asarray(arrays[name])[real].copy() for name in names}

        loss, gradients = (
            np.asarray(result.loss).tolist(),
            self.step.packing.unpack(result.gradient),
        )
        outputs, input_gradients = by_layer(result.outputs), by_layer(result.input_gradients)
        return Record(outputs, loss, gradients, self.state(), input_gradients)
