"""Run the steps of a network of vectors in a loop that XLA compiles.

A call into JAX costs far more than a small network's step, so one call runs many steps. They are
packed into blocks of a fixed shape, so that XLA compiles the loop only once.
"""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_impl.step import Inputs, Pass, Step
from jax_impl.vector import FlatState
from lockstep_spec import Array, Steps

MAX_BLOCK_STEPS = 256
ALIGNMENT = 64  # on a CPU, JAX reads an array in place if it starts at a multiple of this


class Block(NamedTuple):
    """Room for a fixed number of consecutive batches. In a stack, the seeds come before the rows."""

    x: Any  # (steps * rows, inputs)
    y: Any  # (steps * rows, outputs)
    masks: dict[str, Any]  # each (steps * rows, width)
    offsets: Any  # (steps + 1,) the row at which each batch starts
    rates: Any  # (steps,), or in a stack (steps, seeds)

    @property
    def batch_size(self) -> int:
        """Return the number of rows in a batch, padding included."""
        return self.x.shape[-2] // len(self.rates)

    def inputs(self, i: jax.Array) -> Inputs:
        """Return the batch of step `i`. A short one is filled up with copies of its first row."""
        start = _item(self.offsets, i)
        size = _item(self.offsets, i + 1) - start
        is_real = np.arange(self.batch_size, dtype=np.int32)[:, None] < size

        def rows(values: jax.Array) -> jax.Array:
            batch = lax.dynamic_slice_in_dim(
                values, start, self.batch_size, values.ndim - 2, allow_negative_indices=False
            )
            return jnp.where(is_real, batch, lax.slice_in_dim(batch, 0, 1, axis=values.ndim - 2))

        return Inputs(*jax.tree.map(rows, (self.x, self.y, self.masks)), size)


class BlockRunner:
    """Takes a block of steps in one call. `trace` calls the same loop for one step at a time."""

    def __init__(self, step: Step, stack: tuple[int, ...], block_values: int) -> None:
        self.step, self.stack, self.block_values = step, stack, block_values
        self._loop = jax.jit(self.loop)
        self._blocks: dict[int, Block] = {}  # by batch size. Each is filled again and again

    def loop(self, state: FlatState, block: Block, start: Any, stop: Any) -> Any:
        """Run a block's steps from `start` up to `stop`.

        Return the state, the steps' losses and the last step's `Pass`.
        """

        def advance(state: FlatState, inputs: Inputs, rate: jax.Array) -> tuple[FlatState, Pass]:
            result = self.step.gradients(state, inputs, watch=True)
            state = state._replace(statistics=result.statistics)
            return self.step.descend(state, result.gradient, rate), result

        if self.stack:
            advance = jax.vmap(advance, (SEED_AXES, Inputs(0, 0, 0, None), 0), (SEED_AXES, 0))

        def body(i: jax.Array, carry: Any) -> Any:
            state, losses, _ = carry
            state, result = advance(state, block.inputs(i), _item(block.rates, i))
            return state, losses.at[i].set(result.loss), result

        return lax.fori_loop(start, stop, body, (state, block.rates, self._blank(state, block)))

    def _blank(self, state, block):
        net = self.step.network
        z = lambda shape: lax.full((*self.stack, block.batch_size, *shape.axes), 0, block.x.dtype)
        return Pass(
            block.rates[0],
            state.weights,
            state.statistics,
            {n.name: z(n.output) for n in net.nodes},
            {n.name: z(n.input) for n in self.step.watched},
        )

    def train(self, state: FlatState, steps: Steps) -> tuple[FlatState, Array]:
        losses = []
        for block, count in self._fill_blocks(steps):
            state, of_block, _ = self._loop(state, block, np.int32(0), np.int32(count))
            losses.append(np.asarray(of_block)[:count])
        return state, np.concatenate(losses)

    def trace(self, state: FlatState, steps: Steps) -> Iterator[tuple[FlatState, Pass]]:
        for block, count in self._fill_blocks(steps):
            for i in range(count):
                state, _, result = self._loop(state, block, np.int32(i), np.int32(i + 1))
                yield state, jax.block_until_ready(result)

    def _fill_blocks(self, steps: Steps) -> Iterator[tuple[Block, int]]:
        """Yield each block, with the number of steps in it. It is valid until the next one."""
        offsets, end = np.append(0, steps.sizes.cumsum()), 0
        # With BatchNorm, an epoch's last batch may have a row more than the others.
        for rows, group in groupby(np.maximum(steps.sizes, steps.batch_size).tolist()):
            block = self._blocks.get(rows) or self._blocks.setdefault(rows, self._new(steps, rows))
            first, end = end, end + len(list(group))
            for start in range(first, end, len(block.rates)):
                stop = min(start + len(block.rates), end)
                low, high = offsets[start], offsets[stop]
                pairs = [(block.x, steps.x), (block.y, steps.y)]
                for room, values in pairs + [(block.masks[n], m) for n, m in steps.masks.items()]:
                    room[..., : high - low, :] = values[..., low:high, :]
                block.offsets[: stop - start + 1] = offsets[start : stop + 1] - low
                block.rates[: stop - start].T[...] = steps.rates[start:stop].T
                yield block, stop - start

    def _new(self, steps: Steps, rows: int) -> Block:
        """Return an empty block for batches of this size."""
        width = sum(values.shape[-1] for values in (steps.x, steps.y, *steps.masks.values()))
        length = self.block_values // (math.prod(self.stack) * rows * width)
        length, dtype = max(1, min(MAX_BLOCK_STEPS, length)), self.step.spec.precision
        x, y, masks = jax.tree.map(
            lambda values: _aligned_zeros((*self.stack, length * rows, values.shape[-1]), dtype),
            (steps.x, steps.y, steps.masks),
        )
        return Block(
            x, y, masks, np.zeros(length + 1, np.int32), np.zeros((length, *self.stack), dtype)
        )


SEED_AXES = FlatState(None, 0, 0, 0)


def _item(array: jax.Array, i: jax.Array) -> jax.Array:
    return lax.dynamic_index_in_dim(array, i, keepdims=False, allow_negative_indices=False)


def _aligned_zeros(shape: tuple[int, ...], dtype: str) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)
