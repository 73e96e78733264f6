"""Pack training steps into blocks of a fixed shape, so that XLA compiles the loop only once."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lockstep_spec import Array, Spec, Steps

# A block holds as many steps as these limits allow, so its shape depends only on the batch shape.
MAX_BLOCK_VALUES = 2**17
MAX_BLOCK_STEPS = 256


class Block(NamedTuple):
    """Consecutive batches, concatenated and padded with zeros to a fixed number of steps."""

    x: tf.Tensor  # (steps * rows, inputs)
    y: tf.Tensor  # (steps * rows, outputs)
    masks: dict[str, tf.Tensor]  # each (steps * rows, width)
    offsets: tf.Tensor  # (steps + 1,) the row at which each batch starts
    rates: tf.Tensor  # (steps,)

    @property
    def batch_size(self) -> int:
        """Return the number of rows in a batch, padding included."""
        return self.x.shape[0] // self.rates.shape[0]

    def batch(self, i: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the row indices of step `i`, and each row's weight in the mean loss.

        A short batch is padded by repeating its last row. The padding has a weight of 0.
        """
        size, positions = self.offsets[i + 1] - self.offsets[i], tf.range(self.batch_size)
        dtype = self.x.dtype
        weights = tf.cast(positions < size, dtype) * (self.batch_size / tf.cast(size, dtype))
        return self.offsets[i] + tf.minimum(positions, size - 1), weights


def split_into_blocks(steps: Steps, spec: Spec) -> Iterator[tuple[Block, int]]:
    """Yield each block, with the number of steps that it holds before its padding."""
    # An epoch's short last batch is padded, unless BatchNorm would count the padding in its mean.
    padded_sizes = np.maximum(steps.sizes, 1 if spec.network.has_batch_norm else steps.batch_size)
    values_per_row = sum(values.shape[1] for values in (steps.x, *steps.masks.values()))
    offsets, end = np.append(0, steps.sizes.cumsum()), 0
    for rows, group in groupby(padded_sizes.tolist()):
        length = max(1, min(MAX_BLOCK_STEPS, MAX_BLOCK_VALUES // (rows * values_per_row)))
        first, end = end, end + len(list(group))
        for start in range(first, end, length):
            stop = min(start + length, end)
            x, y, *masks = (
                _pad(values[offsets[start] : offsets[stop]], length * rows, spec.precision)
                for values in (steps.x, steps.y, *steps.masks.values())
            )
            block_offsets = _pad(offsets[start : stop + 1] - offsets[start], length + 1, "int32")
            rates = _pad(steps.rates[start:stop], length, spec.precision)
            by_layer = dict(zip(steps.masks, masks, strict=True))
            yield Block(x, y, by_layer, block_offsets, rates), stop - start


def _pad(values: Array, length: int, dtype: str) -> tf.Tensor:
    """Return the values as a tensor, with zeros appended along axis 0 up to this length."""
    padded = np.empty((length, *values.shape[1:]), dtype)
    padded[: len(values)], padded[len(values) :] = values, 0
    return tf.constant(padded)
