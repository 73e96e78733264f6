"""Run the steps of a network of images or text with one compiled call for each batch.

Such a step takes milliseconds, so a call into JAX costs little beside it.
"""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jax_impl.compiling import Compiled
from jax_impl.step import Inputs, Pass, Step
from jax_impl.vector import FlatState
from lockstep_spec import Array, Batch, Steps


class BatchRunner:
    """Takes a step in each call, and in `trace` has a second program show the layers' values."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self._advance, self._inspect = Compiled(self.advance), Compiled(self.inspect)

    def advance(self, state: FlatState, inputs: Inputs, rate: jax.Array) -> Any:
        state, result = self.step.advance(state, inputs, rate, watch=False)
        return state, result.loss, result.gradient

    def inspect(self, state: FlatState, inputs: Inputs) -> Any:
        """Return each layer's output and input gradient, which would slow a step."""
        result = self.step.gradients(state, inputs, watch=True)
        return result.outputs, result.input_gradients

    def train(self, state: FlatState, steps: Steps) -> tuple[FlatState, Array]:
        losses = []
        for batch in steps:
            state, loss, _ = self._advance(state, *self._arguments(batch))
            losses.append(loss)
        return state, np.array(jax.device_get(losses))

    def trace(self, state: FlatState, steps: Steps) -> Iterator[tuple[FlatState, Pass]]:
        for batch in steps:
            inputs, rate = self._arguments(batch)
            layers = self._inspect(state, inputs)
            state, loss, gradient = self._advance(state, inputs, rate)
            yield state, jax.device_get(Pass(loss, gradient, state.statistics, *layers))

    def _arguments(self, batch: Batch) -> tuple[Inputs, Array]:
        spec, size = self.step.spec, len(batch.x)

        def filled(values: Array, dtype: str = spec.precision) -> Array:
            return fill_up(values, batch.batch_size).astype(dtype, copy=False)

        x, masks = filled(batch.x, spec.input_dtype), jax.tree.map(filled, batch.masks)
        return Inputs(x, filled(batch.y), masks, np.int32(size)), np.array(
            batch.rate, spec.precision
        )


def fill_up(values: Array, rows: int) -> Array:
    """Repeat the rows until there are at least this many, so that no new shape is compiled."""
    return values if len(values) >= rows else values.take(np.arange(rows), axis=0, mode="wrap")
