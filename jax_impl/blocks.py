"""Pack consecutive batches into blocks of a fixed shape, so that XLA compiles their loop once."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import jax
import numpy as np

from lockstep_spec import Array, Steps

MAX_BLOCK_STEPS = 256
ALIGNMENT = 64  # on a CPU, JAX reads an array in place if its address is a multiple of this


class Block(NamedTuple):
    """Room for a fixed number of batches. In a stack, every array has the seeds first."""

    x: Any  # (steps * rows, inputs)
    y: Any  # (steps * rows, outputs)
    masks: dict[str, Any]  # each (steps * rows, width)
    offsets: Any  # (steps + 1,) the row at which each batch starts
    rates: Any  # (steps,)

    @property
    def length(self) -> int:
        return self.rates.shape[-1]

    @property
    def batch_size(self) -> int:
        return self.x.shape[-2] // self.length


class Packer:
    """Keeps a block for each batch size, and fills it again and again."""

    def __init__(self, stack: tuple[int, ...], dtype: str, max_values: int) -> None:
        self.stack, self.dtype, self.max_values = stack, dtype, max_values
        self.blocks: dict[int, Block] = {}

    def pack(self, steps: Steps) -> Iterator[tuple[Block, int]]:
        """Yield each block with the number of steps in it. It is valid until the next one."""
        offsets, end = np.append(0, steps.sizes.cumsum()), 0
        # With BatchNorm, an epoch's last batch may have one row more than the others.
        for rows, group in groupby(np.maximum(steps.sizes, steps.batch_size).tolist()):
            if rows not in self.blocks:
                self.blocks[rows] = self._new_block(steps, rows)
            block, first, end = self.blocks[rows], end, end + len(list(group))
            masks = [(block.masks[name], mask) for name, mask in steps.masks.items()]
            for start in range(first, end, block.length):
                stop = min(start + block.length, end)
                low, high = offsets[start], offsets[stop]
                for room, values in [(block.x, steps.x), (block.y, steps.y), *masks]:
                    room[..., : high - low, :] = values[..., low:high, :]
                block.offsets[..., : stop - start + 1] = offsets[start : stop + 1] - low
                block.rates[..., : stop - start] = steps.rates[start:stop].T
                yield block, stop - start

    def _new_block(self, steps: Steps, rows: int) -> Block:
        data = (steps.x, steps.y, steps.masks)
        row_values = sum(values.shape[-1] for values in jax.tree.leaves(data))
        length = self.max_values // (math.prod(self.stack) * rows * row_values)
        length = max(1, min(MAX_BLOCK_STEPS, length))
        x, y, masks = jax.tree.map(
            lambda a: self._zeros(self.dtype, length * rows, a.shape[-1]), data
        )
        return Block(x, y, masks, self._zeros("int32", length + 1), self._zeros(self.dtype, length))

    def _zeros(self, dtype: str, *axes: int) -> Array:
        shape = (*self.stack, *axes)
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.zeros(size + ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT
        return memory[start : start + size].view(dtype).reshape(shape)
