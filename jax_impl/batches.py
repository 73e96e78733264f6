"""Run the steps of a network of images or text, one compiled call for each batch.

Such a step takes milliseconds, so a call into JAX costs little beside it, and XLA's convolutions
are far slower inside a loop.
"""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from jax_impl.step import Inputs, Pass, Step
from jax_impl.vector import FlatState
from lockstep_spec import Array, Batch, Steps


class BatchRunner:
    def __init__(self, step: Step) -> None:
        self.step = step
        self._advance = jax.jit(self.advance)
        self._inspect = jax.jit(partial(step.gradients, watch=True))

    def advance(self, state, inputs, rate):
        result = self.step.gradients(state, inputs, watch=False)
        state = self.step.descend(
            state._replace(statistics=result.statistics), result.gradient, rate
        )
        return state, result.loss, result.gradient

    def train(self, state: FlatState, steps: Steps) -> tuple[FlatState, Array]:
        losses = []
        for batch in steps:
            state, loss, _ = self._advance(
                state, self._inputs(batch), np.array(batch.rate, self.step.spec.precision)
            )
            losses.append(loss)
        return state, np.array(losses)

    def trace(self, state: FlatState, steps: Steps) -> Iterator[tuple[FlatState, Pass]]:
        for batch in steps:
            layers = self._inspect(state, self._inputs(batch))
            state, loss, gradient = self._advance(
                state, self._inputs(batch), np.array(batch.rate, self.step.spec.precision)
            )
            yield state, layers._replace(loss=loss, gradient=gradient)

    def _inputs(self, batch: Batch) -> Inputs:
        size = len(batch.x)
        rows = np.arange(max(size, batch.batch_size)) % size
        return Inputs(
            *jax.tree.map(lambda a: a[rows], (batch.x, batch.y, batch.masks)), np.int32(size)
        )
