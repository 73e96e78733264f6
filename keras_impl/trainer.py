"""The training step: forward, loss, `GradientTape`, `optimizer.apply`."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from keras_impl.blocks import Block, split_into_blocks
from keras_impl.layouts import to_tensors
from keras_impl.losses import Penalty, build_loss
from keras_impl.network import Network, use_precision
from keras_impl.optimizers import build_optimizer, clip_by_norm, moment_variable
from lockstep_spec import Array, Node, Record, Spec, State, Steps, Tensors

GraphTensors = dict[str, tf.Tensor]


class Watched(Network):
    outputs: GraphTensors = {}

    def apply(self, node: Node, x: Any, real: Any, options: dict[str, bool]) -> Any:
        self.outputs[node.name] = y = super().apply(node, x, real, options)
        return y


class KerasTrainer:
    """The Keras implementation of `lockstep_spec.Trainer`."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.dtype = spec, spec.precision
        self.network = Watched(spec)
        self.loss = build_loss(spec)
        self.weights = [w for w in self.network.weights if w.variable.trainable]
        statistics = [w for w in self.network.weights if not w.variable.trainable]
        self.trained = {w.names[0]: w.variable for w in self.weights}
        self.clip_norm = spec.optimizer.clip_norm
        self.optimizer = build_optimizer(spec.optimizer)
        self.optimizer.build(list(self.trained.values()))
        self.variables = {
            "weights": {w: w.variable for w in self.weights},
            "statistics": {w: w.variable for w in statistics},
        } | {
            moment: {w: moment_variable(self.optimizer, moment, w.variable) for w in self.weights}
            for moment in spec.optimizer.moments
        }
        input_spec = tf.TensorSpec((None, *spec.network.input.axes), spec.input_dtype)
        self._outputs = _to_graph(lambda x: self.network.forward(x), input_spec)
        self._read = _to_graph(self.read)
        self._loops: dict[int, Callable[..., Any]] = {}  # by batch size
        self._descend = tf.function(self.descend, autograph=False)
        self._assign = tf.function(self.assign, autograph=False)

    def gradients(
        self, x: tf.Tensor, y: tf.Tensor, row_weights: tf.Tensor
    ) -> tuple[tf.Tensor, GraphTensors, GraphTensors]:
        """Return the loss, its gradients, and each layer's output."""
        self.network.outputs = {}
        with tf.GradientTape() as tape:
            loss = self.loss(y, self.network.forward(x, training=True), row_weights)
            if self.spec.l1 or self.spec.l2:
                loss = sum(map(Penalty(self.spec.l1, self.spec.l2), self.network.penalised), loss)
        return loss, tape.gradient(loss, self.trained), self.network.outputs

    def descend(self, gradients: GraphTensors, rate: tf.Tensor) -> None:
        """Clip the gradients if the spec says so, and take one optimizer step."""
        self.optimizer.learning_rate = rate
        ordered = [gradients[name] for name in self.trained]
        self.optimizer.apply(clip_by_norm(ordered, self.clip_norm) if self.clip_norm else ordered)

    def loop(self, block: Block, start: tf.Tensor, stop: tf.Tensor) -> Any:
        """Run a block's steps from `start` up to `stop`.

        Return their losses, and the gradients and layer outputs of the last step.
        """

        def step(i: tf.Tensor, losses: tf.Tensor, *_: GraphTensors) -> Any:
            rows, row_weights = block.batch(i)
            x, y = tf.gather(block.x, rows), tf.gather(block.y, rows)
            for name, mask in block.masks.items():
                self.network.layers[name].mask = tf.gather(mask, rows)
            loss, gradients, outputs = self.gradients(x, y, row_weights)
            self.descend(gradients, block.rates[i])
            return i + 1, tf.tensor_scatter_nd_update(losses, [[i]], [loss]), gradients, outputs

        gradients = {name: tf.zeros(w.shape, self.dtype) for name, w in self.trained.items()}
        outputs = {
            node.name: tf.zeros((block.batch_size, *node.output.axes), self.dtype)
            for node in self.spec.network.nodes
        }
        initial = (start, tf.zeros_like(block.rates), gradients, outputs)
        return tf.while_loop(lambda i, *_: i < stop, step, initial)[1:]

    def train(self, steps: Steps) -> Array:
        losses = [
            self._run_block(block, 0, count)[0].numpy()[:count]
            for block, count in split_into_blocks(steps, self.spec)
        ]
        return np.concatenate(losses)

    def trace(self, steps: Steps) -> list[Record]:
        records, sizes = [], iter(steps.sizes)
        for block, count in split_into_blocks(steps, self.spec):
            for i in range(count):
                losses, gradients, outputs = self._run_block(block, i, i + 1)
                rows = next(sizes)
                by_layer = {name: outputs[name].numpy()[:rows] for name in self.network.layers}
                named = to_tensors(self.weights, [gradients[n].numpy() for n in self.trained])
                records.append(Record(by_layer, float(losses.numpy()[i]), named, self.state()))
        return records

    def update(self, gradients: Tensors, rate: float) -> None:
        converted = {w.names[0]: w.to_keras(gradients) for w in self.weights}
        self._descend(converted, np.array(rate, self.dtype))

    def outputs(self, x: Array) -> Array:
        return self._outputs(tf.constant(x, self.spec.input_dtype)).numpy()

    def state(self) -> State:
        step, vector = (tensor.numpy() for tensor in self._read())
        tensors: dict[str, Tensors] = {kind: {} for kind in self.variables}
        for kind, variables in self.variables.items():
            for weight, variable in variables.items():
                size = math.prod(variable.shape)
                tensors[kind] |= weight.from_keras(vector[:size].reshape(variable.shape))
                vector = vector[size:]
        return State.of(int(step), tensors)

    def load(self, state: State) -> None:
        use_precision(self.dtype)  # the setting is global, and another trainer may have changed it
        tensors = state.tensors()
        arrays = [w.to_keras(tensors[kind]) for kind, ws in self.variables.items() for w in ws]
        self._assign(np.array(state.step), arrays)

    def read(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the step count, and all variables in one vector, which is quicker to fetch."""
        flat = [tf.reshape(v, [-1]) for group in self.variables.values() for v in group.values()]
        return tf.convert_to_tensor(self.optimizer.iterations), tf.concat(flat, axis=0)

    def assign(self, step: Array, arrays: list[Array]) -> None:
        """Set the step count and the values of all variables."""
        self.optimizer.iterations.assign(step)
        variables = (v for group in self.variables.values() for v in group.values())
        for variable, values in zip(variables, arrays, strict=True):
            variable.assign(values)

    def _run_block(self, block: Block, start: int, stop: int) -> Any:
        """Call `loop`, compiling it first if this batch size is new."""
        arguments = (block, _step_index(start), _step_index(stop))
        if block.batch_size not in self._loops:
            self._loops[block.batch_size] = _to_graph(self.loop, *arguments, jit_compile=True)
        return self._loops[block.batch_size](*arguments)


def _to_graph(
    function: Callable[..., Any], *examples: Any, jit_compile: bool = False
) -> Callable[..., Any]:
    """Return the function as a graph, for arguments with the shapes and dtypes of the examples.

    A `tf.function` takes longer to choose the graph for a call than to run a small graph.
    """
    traced = tf.function(function, jit_compile=jit_compile, autograph=False)
    return traced.get_concrete_function(*examples)


@cache
def _step_index(index: int) -> tf.Tensor:
    return tf.constant(index)
