"""Run the steps of a network of images or text in plain graphs, one batch at a time.

Such a step takes milliseconds, so a call into TensorFlow costs little beside it. Compiling a whole
step would not pay: XLA's max pooling and recurrent layers are slower, its convolutions are far
slower inside a loop, and it compiles again for each length of text.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_impl.convolutions import compile_convolutions
from keras_impl.graphs import Descend, Gradients, GraphTensors, Pass, to_graph
from keras_impl.groups import group_by_length
from keras_impl.network import Network
from lockstep_spec import Array, Batch, Shape, Spec, Steps
from lockstep_spec.layers import Dropout

EVERYTHING = slice(None)


class Group(NamedTuple):
    """Some rows of a batch, which take a forward and a backward pass together."""

    x: tf.Tensor
    y: tf.Tensor
    masks: GraphTensors
    share: tf.Tensor  # of the batch's rows


class BatchRunner:
    """Takes a step with one call for each group of its rows, and one for the update."""

    def __init__(
        self, spec: Spec, network: Network, gradients: Gradients, descend: Descend
    ) -> None:
        self.spec, self.network, self.gradients, self.descend = spec, network, gradients, descend
        compile_convolutions(spec, network)
        self.dropouts = {node.name: node.output for node in spec.network.nodes_of(Dropout)}
        # The gradients of a batch's groups add up here, which is quicker than passing them around.
        self.sums = {w.name: tf.Variable(tf.zeros_like(w.variable)) for w in network.trained}

        x = _any_batch(spec.network.input, spec.input_dtype)
        y = _any_batch(spec.network.tree[-1].output, spec.precision)
        masks = {name: _any_batch(shape, spec.precision) for name, shape in self.dropouts.items()}
        number = tf.TensorSpec((), spec.precision)
        self._add = _plain_graph(self.add, Group(x, y, masks, number), tf.TensorSpec((), tf.bool))
        self._inspect = _plain_graph(self.inspect, Group(x, y, masks, number))
        self._update = _plain_graph(self.update, number)
        self._forward = _plain_graph(network.predict, x)

    def add(self, group: Group, is_first: tf.Tensor) -> tf.Tensor:
        """Add the group's share of the gradients to the sums, and return its share of the loss."""
        result = self._pass(group)
        for name, total in self.sums.items():
            so_far = tf.where(is_first, tf.zeros_like(total), total)
            total.assign(so_far + group.share * result.gradients[name])
        return group.share * result.loss

    def update(self, rate: tf.Tensor) -> None:
        self.descend(self._read_sums(), rate)

    def inspect(self, group: Group) -> tuple[GraphTensors, GraphTensors]:
        """Return each layer's output and input gradient, and leave the state as it is."""
        before = [tf.convert_to_tensor(weight.variable) for weight in self.network.statistics]
        result = self._pass(group)
        for weight, values in zip(self.network.statistics, before, strict=True):
            weight.variable.assign(values)
        return result.outputs, result.input_gradients

    def train(self, steps: Steps) -> Array:
        return np.array([self._step(batch) for batch in steps])

    def trace(self, steps: Steps) -> Iterator[Pass]:
        for batch in steps:
            # Returning every layer's values would slow the step, so they take a pass of their own.
            layers = self._inspect(self._group(batch))
            yield Pass(self._step(batch), self._read_sums(), *layers)

    def outputs(self, x: Array) -> Array:
        dtype = self.spec.input_dtype
        if not self.network.reads_text:
            return self._forward(tf.constant(x, dtype)).numpy()
        outputs = np.empty((len(x), *self.spec.network.tree[-1].output.axes), self.spec.precision)
        for rows, length in group_by_length(x, self.spec.precision):
            outputs[rows] = self._forward(tf.constant(x[rows, :length], dtype))
        return outputs

    def _step(self, batch: Batch) -> np.floating:
        """Take a step, and return its loss."""
        if self.network.reads_text and not self.network.statistics:  # those need all rows at once
            parts = group_by_length(batch.x, self.spec.precision)
            groups = [self._group(batch, *part) for part in parts]
        else:
            groups = [self._group(batch)]
        losses = [self._add(group, tf.constant(i == 0)).numpy() for i, group in enumerate(groups)]
        self._update(tf.constant(batch.rate, self.spec.precision))
        return np.sum(losses)

    def _read_sums(self) -> GraphTensors:
        return {name: total.read_value() for name, total in self.sums.items()}

    def _pass(self, group: Group) -> Pass:
        return self.gradients(group.x, group.y, group.masks, tf.ones((), self.spec.precision))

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
