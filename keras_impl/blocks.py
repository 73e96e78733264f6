"""Run the steps of a network of vectors in a loop that XLA compiles.

A call into TensorFlow costs far more than a small network's step, so one call runs many steps.
They are packed into blocks of a fixed shape, so that XLA compiles the loop only once.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_impl.graphs import Descend, Gradients, GraphTensors, Pass, to_graph
from keras_impl.network import Network
from lockstep_spec import Array, Spec, Steps

# A block holds as many steps as these limits allow, so its shape depends only on the batch shape.
MAX_BLOCK_VALUES = 2**17
MAX_BLOCK_STEPS = 256


class Block(NamedTuple):
    """Consecutive batches, concatenated and padded with zeros to a fixed number of steps."""

    x: tf.Tensor  # (steps * rows, inputs)
    y: tf.Tensor  # (steps * rows, outputs)
    masks: GraphTensors  # each (steps * rows, width)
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


class BlockRunner:
    """Takes a block of steps in one call. `trace` calls the same loop for one step at a time."""

    def __init__(
        self, spec: Spec, network: Network, gradients: Gradients, descend: Descend
    ) -> None:
        self.spec, self.network, self.gradients, self.descend = spec, network, gradients, descend
        any_batch = tf.TensorSpec((None, *spec.network.input.axes), spec.precision)
        self._forward = to_graph(network.predict, any_batch)
        self._loops: dict[int, Callable[..., Any]] = {}  # by batch size

    def loop(self, block: Block, start: tf.Tensor, stop: tf.Tensor) -> Any:
        """Run a block's steps from `start` up to `stop`.

        Return their losses, and the gradients and layer outputs of the last step. The gradients of
        the layers' inputs are left out, because carrying them changes how XLA rounds.
        """

        def step(i: tf.Tensor, losses: tf.Tensor, *_: GraphTensors) -> Any:
            rows, row_weights = block.batch(i)
            x, y = tf.gather(block.x, rows), tf.gather(block.y, rows)
            masks = {name: tf.gather(mask, rows) for name, mask in block.masks.items()}
            loss, gradients, outputs, _inputs = self.gradients(x, y, masks, row_weights)
            self.descend(gradients, block.rates[i])
            return i + 1, tf.tensor_scatter_nd_update(losses, [[i]], [loss]), gradients, outputs

        dtype = self.spec.precision
        gradients = {w.name: tf.zeros(w.variable.shape, dtype) for w in self.network.trained}
        outputs = {
            node.name: tf.zeros((block.batch_size, *node.output.axes), dtype)
            for node in self.spec.network.nodes
        }
        initial = (start, tf.zeros_like(block.rates), gradients, outputs)
        return tf.while_loop(lambda i, *_: i < stop, step, initial)[1:]

    def train(self, steps: Steps) -> Array:
        losses = [
            self._run(block, 0, count)[0].numpy()[:count]
            for block, count in split_into_blocks(steps, self.spec)
        ]
        return np.concatenate(losses)

    def trace(self, steps: Steps) -> Iterator[Pass]:
        for block, count in split_into_blocks(steps, self.spec):
            for i in range(count):
                losses, gradients, outputs = self._run(block, i, i + 1)
                yield Pass(losses.numpy()[i], gradients, outputs, {})

    def outputs(self, x: Array) -> Array:
        return self._forward(tf.constant(x, self.spec.precision)).numpy()

    def _run(self, block: Block, start: int, stop: int) -> Any:
        """Call `loop`, compiling it first if this batch size is new."""
        arguments = (block, _step_index(start), _step_index(stop))
        if block.batch_size not in self._loops:
            self._loops[block.batch_size] = to_graph(self.loop, *arguments, jit_compile=True)
        return self._loops[block.batch_size](*arguments)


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


@cache
def _step_index(index: int) -> tf.Tensor:
    return tf.constant(index)
