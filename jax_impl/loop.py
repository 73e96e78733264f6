"""Run the steps of a network of vectors in a loop that XLA compiles.

A call into JAX costs far more than a small network's step, so one call runs a block of steps.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import lax

from jax_impl.blocks import Block, Packer
from jax_impl.compiling import Compiled
from jax_impl.step import Inputs, Pass, Step
from jax_impl.vector import FlatState
from lockstep_spec import Array, Steps

Function = Callable[..., Any]

# On a CPU, a loop that calls the YNNPACK library can't become a single kernel. Where no weight has
# more than this many values, that kernel is up to twice as fast.
TINY_MATRIX = 256
TINY_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_prefer_vector_width": 512}


class LoopRunner:
    """Takes a block of steps in one call. `trace` calls the same loop for one step at a time."""

    def __init__(
        self, step: Step, packer: Packer, each_seed: Callable[[Function], Function]
    ) -> None:
        self.step, self.packer, self.each_seed = step, packer, each_seed
        is_tiny = max(step.packing.sizes) <= TINY_MATRIX
        self._loop = Compiled(self.loop, TINY_OPTIONS if is_tiny else {})

    def loop(self, state: FlatState, block: Block, start: jax.Array, stop: jax.Array) -> Any:
        """Run a block's steps from `start` up to `stop`.

        Return the state, the losses of the block's steps, and the last step's `Pass`.
        """

        @jax.jit  # so that it is traced once, although it is also asked for its shapes
        def advance(state: FlatState, block: Block, i: jax.Array) -> tuple[FlatState, Pass]:
            return self.step.advance(state, _batch(block, i), _item(block.rates, i), watch=True)

        def loop_for_one_seed(state: FlatState, block: Block) -> Any:
            def body(i: jax.Array, carry: Any) -> Any:
                state, result = advance(carry[0], block, i)
                return state, lax.dynamic_update_index_in_dim(carry[1], result.loss, i, 0), result

            shapes = block.rates, advance.eval_shape(state, block, start)[1]
            blanks = jax.tree.map(lambda like: lax.full(like.shape, 0, like.dtype), shapes)
            return lax.fori_loop(start, stop, body, (state, *blanks))

        return self.each_seed(loop_for_one_seed)(state, block)

    def train(self, state: FlatState, steps: Steps) -> tuple[FlatState, Array]:
        losses = []
        for block, count in self.packer.pack(steps):
            state, of_block, _ = self._loop(state, block, np.int32(0), np.int32(count))
            losses.append(np.asarray(of_block).T[:count])
        return state, np.concatenate(losses)

    def trace(self, state: FlatState, steps: Steps) -> Iterator[tuple[FlatState, Pass]]:
        for block, count in self.packer.pack(steps):
            for i in range(count):
                state, _, result = self._loop(state, block, np.int32(i), np.int32(i + 1))
                yield state, jax.device_get(result)


def _batch(block: Block, i: jax.Array) -> Inputs:
    """Return the batch of step `i`. A short one is filled up with copies of its first row."""
    start = _item(block.offsets, i)
    size = _item(block.offsets, i + 1) - start
    is_real = np.arange(block.batch_size, dtype=np.int32)[:, None] < size

    def rows(values: jax.Array) -> jax.Array:
        batch = lax.dynamic_slice_in_dim(
            values, start, block.batch_size, allow_negative_indices=False
        )
        return jax.numpy.where(is_real, batch, lax.slice_in_dim(batch, 0, 1))

    return Inputs(rows(block.x), rows(block.y), jax.tree.map(rows, block.masks), size)


def _item(array: jax.Array, i: jax.Array) -> jax.Array:
    return lax.dynamic_index_in_dim(array, i, keepdims=False, allow_negative_indices=False)
