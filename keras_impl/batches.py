"""Run the steps of a network of images or text, one batch at a time.

Such a step takes milliseconds, so a call into TensorFlow costs little beside it. The loop of
`blocks` would only do harm: inside a loop, XLA's convolutions are seven times slower.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_impl.graphs import Descend, Gradients, GraphTensors, Pass, to_graph
from keras_impl.groups import group_by_length
from keras_impl.network import Network
from lockstep_spec import Array, Batch, Shape, Spec, Steps
from lockstep_spec.layers import Dropout

# XLA's float64 convolutions save a sixth of a step. That repays compiling only on a network whose
# layers compute this many values for an image. In float32, and on text, a plain graph is faster.
MIN_COMPILED_VALUES = 2**15
EVERYTHING = slice(None)


class Group(NamedTuple):
    """Some rows of a batch, which take a forward and a backward pass together."""

    x: tf.Tensor
    y: tf.Tensor
    masks: GraphTensors
    share: tf.Tensor  # of the batch's rows


class Total(NamedTuple):
    """A batch's loss and gradients, summed over its groups so far."""

    loss: tf.Tensor
    gradients: GraphTensors


class BatchRunner:
    """Takes a step with one call for each group of its rows, and one for the update."""

    def __init__(
        self, spec: Spec, network: Network, gradients: Gradients, descend: Descend
    ) -> None:
        self.spec, self.network, self.gradients = spec, network, gradients
        self.dropouts = {node.name: node.output for node in spec.network.nodes_of(Dropout)}
        zeros = {w.name: tf.zeros(w.variable.shape, spec.precision) for w in network.trained}
        self.zero = Total(tf.zeros((), spec.precision), zeros)
        self.one = tf.ones((), spec.precision)  # the weight of each row, as none is padding
        is_large = sum(spec.network.working_sizes) >= MIN_COMPILED_VALUES
        self.compiles = is_large and not network.reads_text and spec.precision == "float64"

        x = _any_batch(spec.network.input, spec.input_dtype)
        y = _any_batch(spec.network.tree[-1].output, spec.precision)
        masks = {name: _any_batch(shape, spec.precision) for name, shape in self.dropouts.items()}
        any_group = Group(x, y, masks, self.zero.loss)
        self._add = _plain_graph(self.add, self.zero, any_group)
        self._inspect = _plain_graph(self.inspect, any_group)
        self._descend = _plain_graph(descend, zeros, self.zero.loss)
        self._forward = _plain_graph(network.predict, x)
        self._compiled: dict[int, Callable[..., Any]] = {}  # `add`, by batch size

    def add(self, total: Total, group: Group) -> Total:
        """Return the total with this group's share of the loss and the gradients added."""
        loss, gradients, _, _ = self.gradients(group.x, group.y, group.masks, self.one)
        return tf.nest.map_structure(
            lambda a, b: a + group.share * b, total, Total(loss, gradients)
        )

    def inspect(self, group: Group) -> tuple[GraphTensors, GraphTensors]:
        """Return each layer's output and input gradient, and leave the state as it is."""
        before = [tf.convert_to_tensor(weight.variable) for weight in self.network.statistics]
        result = self.gradients(group.x, group.y, group.masks, self.one)
        for weight, values in zip(self.network.statistics, before, strict=True):
            weight.variable.assign(values)
        return result.outputs, result.input_gradients

    def train(self, steps: Steps) -> Array:
        return np.array([self._step(batch).loss.numpy() for batch in steps])

    def trace(self, steps: Steps) -> Iterator[Pass]:
        for batch in steps:
            # Returning every layer's values would slow the step, so they take a pass of their own.
            layers = self._inspect(self._group(batch))
            yield Pass(*self._step(batch), *layers)

    def outputs(self, x: Array) -> Array:
        dtype = self.spec.input_dtype
        if not self.network.reads_text:
            return self._forward(tf.constant(x, dtype)).numpy()
        outputs = np.empty((len(x), *self.spec.network.tree[-1].output.axes), self.spec.precision)
        for rows, length in group_by_length(x):
            outputs[rows] = self._forward(tf.constant(x[rows, :length], dtype))
        return outputs

    def _step(self, batch: Batch) -> Total:
        rows, total = len(batch.x), self.zero
        if self.compiles and rows == batch.batch_size:  # a short last batch isn't worth compiling
            group = self._group(batch)
            if rows not in self._compiled:
                self._compiled[rows] = to_graph(self.add, total, group, jit_compile=True)
            total = self._compiled[rows](total, group)
        elif self.network.reads_text and not self.network.statistics:  # which need all the rows
            for part in group_by_length(batch.x):
                total = self._add(total, self._group(batch, *part))
        else:
            total = self._add(total, self._group(batch))
        self._descend(total.gradients, tf.constant(batch.rate, self.spec.precision))
        return total

    def _group(
        self, batch: Batch, rows: Array | slice = EVERYTHING, length: int | None = None
    ) -> Group:
        """Return these rows of the batch, with its texts cut to this length."""
        dtype, masks = self.spec.precision, {}
        for name, shape in self.dropouts.items():
            columns = slice(length) if shape.kind == "sequence" else EVERYTHING
            masks[name] = tf.constant(batch.masks[name][rows, columns], dtype)
        x, y = tf.constant(batch.x[rows, :length], self.spec.input_dtype), batch.y[rows]
        return Group(x, tf.constant(y, dtype), masks, tf.constant(len(y) / len(batch.y), dtype))


def _any_batch(shape: Shape, dtype: str) -> tf.TensorSpec:
    """Describe a batch with any number of rows, and with texts of any length."""
    axes = (None, *shape.axes[1:]) if shape.kind in ("tokens", "sequence") else shape.axes
    return tf.TensorSpec((None, *axes), dtype)


def _plain_graph(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Return the function as a graph that is traced at its first call.

    Its operations run one after the other. Scheduling them would take a fifth of an LSTM's time.
    """
    graph = cache(lambda: to_graph(function, *examples))

    def call(*arguments: Any) -> Any:
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
            return graph()(*arguments)

    return call
