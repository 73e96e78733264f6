"""Steps, laid out so that XLA has only one shape to compile for."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from lockstep_spec import Array, Spec, Steps

# A block's length depends on its batches' shape alone, within these limits.
BLOCK_VALUES = 2**17
BLOCK_STEPS = 256


class Block(NamedTuple):
    """Batches end to end, and then zeros. The loop is told how many steps there are."""

    x: tf.Tensor  # (steps * rows, inputs)
    y: tf.Tensor  # (steps * rows, outputs)
    masks: list[tf.Tensor]  # each (steps * rows, width)
    edges: tf.Tensor  # (steps + 1,) the row at which each batch starts
    rates: tf.Tensor  # (steps,)

    @property
    def rows(self) -> int:
        return self.x.shape[0] // self.rates.shape[0]

    def batch(self, i: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """A step's rows, filled up with its last one, and the weight that each has in the mean
        loss. The fillers have none."""
        size, places = self.edges[i + 1] - self.edges[i], tf.range(self.rows)
        weights = tf.cast(places < size, self.x.dtype) * (self.rows / tf.cast(size, self.x.dtype))
        return self.edges[i] + tf.minimum(places, size - 1), weights


def blocks(steps: Steps, spec: Spec) -> Iterator[tuple[Block, int]]:
    """Each with the number of steps that it holds."""
    # An epoch's short batch is filled up, unless BatchNorm would count the fillers in its mean.
    shapes = np.maximum(steps.sizes, 1 if spec.network.has_batch_norm else steps.batch_size)
    row_values = sum(values.shape[1] for values in (steps.x, *steps.masks))
    edges, end = np.append(0, steps.sizes.cumsum()), 0
    for rows, run in groupby(shapes.tolist()):
        length = max(1, min(BLOCK_STEPS, BLOCK_VALUES // (rows * row_values)))
        first, end = end, end + len(list(run))
        for start in range(first, end, length):
            stop = min(start + length, end)
            x, y, *masks = (
                _padded(values[edges[start] : edges[stop]], length * rows, spec.precision)
                for values in (steps.x, steps.y, *steps.masks)
            )
            own_edges = _padded(edges[start : stop + 1] - edges[start], length + 1, "int32")
            rates = _padded(steps.rates[start:stop], length, spec.precision)
            yield Block(x, y, masks, own_edges, rates), stop - start


def _padded(values: Array, length: int, dtype: str) -> tf.Tensor:
    padded = np.empty((length, *values.shape[1:]), dtype)
    padded[: len(values)], padded[len(values) :] = values, 0
    return tf.constant(padded)
