"""The training step: forward, loss, `GradientTape`, `optimizer.apply`, in a loop compiled by XLA.

A call into TensorFlow costs far more than a small network's step, so one call runs many steps.
`trace` calls that same compiled loop for one step at a time, so its results are identical.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_impl.blocks import Block, split_into_blocks
from keras_impl.layers import Dropout
from keras_impl.losses import build_loss
from keras_impl.network import build_network, named_weights, use_precision
from keras_impl.optimizers import build_optimizer, clip_by_norm, moment_variable
from lockstep_spec import Array, Record, Spec, State, Steps, Tensors

GraphTensors = dict[str, tf.Tensor]


class KerasTrainer:
    """The Keras implementation of `lockstep_spec.Trainer`."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.dtype = spec, spec.precision
        use_precision(self.dtype)
        self.network = build_network(spec)
        self.dropouts = [layer for layer in self.network.layers if isinstance(layer, Dropout)]
        self.loss = build_loss(spec)
        variables = named_weights(self.network).items()
        self.weights = {name: value for name, value in variables if value.trainable}
        self.statistics = {name: value for name, value in variables if not value.trainable}
        self.clip_norm = spec.optimizer.clip_norm
        self.optimizer = build_optimizer(spec.optimizer)
        self.optimizer.build(list(self.weights.values()))
        self.moments = {
            moment: {
                name: moment_variable(self.optimizer, moment, weight)
                for name, weight in self.weights.items()
            }
            for moment in spec.optimizer.moments
        }
        self.variables = {"weights": self.weights, "statistics": self.statistics, **self.moments}
        # A model that shares the Sequential's layers, and returns the output of each.
        outputs = {layer.name: layer.output for layer in self.network.layers}
        self.output_model = keras.Model(self.network.inputs[0], outputs)

        input_spec = tf.TensorSpec((None, spec.network.sizes[0]), self.dtype)
        self._outputs = _to_graph(self.network, input_spec)
        self._read = _to_graph(self.read)
        self._loops: dict[int, Callable[..., Any]] = {}  # by batch size
        self._descend = tf.function(self.descend, autograph=False)
        self._assign = tf.function(self.assign, autograph=False)

    def gradients(
        self, x: tf.Tensor, y: tf.Tensor, row_weights: tf.Tensor
    ) -> tuple[tf.Tensor, GraphTensors, GraphTensors]:
        """Return the loss, its gradients, and each layer's output."""
        with tf.GradientTape() as tape:
            outputs = self.output_model(x, training=True)
            loss = self.loss(y, outputs[self.network.layers[-1].name], row_weights)
            loss = sum(self.network.losses, loss)  # the penalties
        return loss, tape.gradient(loss, self.weights), outputs

    def descend(self, gradients: GraphTensors, rate: tf.Tensor) -> None:
        """Clip the gradients if the spec says so, and take one optimizer step."""
        self.optimizer.learning_rate = rate
        ordered = [gradients[name] for name in self.weights]
        self.optimizer.apply(clip_by_norm(ordered, self.clip_norm) if self.clip_norm else ordered)

    def loop(self, block: Block, start: tf.Tensor, stop: tf.Tensor) -> Any:
        """Run a block's steps from `start` up to `stop`.

        Return their losses, and the gradients and layer outputs of the last step.
        """

        def step(i: tf.Tensor, losses: tf.Tensor, *_: GraphTensors) -> Any:
            rows, row_weights = block.batch(i)
            x, y, *masks = (tf.gather(values, rows) for values in (block.x, block.y, *block.masks))
            for dropout, mask in zip(self.dropouts, masks, strict=True):
                dropout.mask = mask
            loss, gradients, outputs = self.gradients(x, y, row_weights)
            self.descend(gradients, block.rates[i])
            return i + 1, tf.tensor_scatter_nd_update(losses, [[i]], [loss]), gradients, outputs

        gradients = {name: tf.zeros(w.shape, self.dtype) for name, w in self.weights.items()}
        outputs = {
            name: tf.zeros((block.batch_size, output.shape[-1]), self.dtype)
            for name, output in self.output_model.output.items()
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
                names, rows = (layer.name for layer in self.network.layers), next(sizes)
                layer_outputs = {name: outputs[name].numpy()[:rows] for name in names}
                loss = float(losses.numpy()[i])
                records.append(Record(layer_outputs, loss, _to_numpy(gradients), self.state()))
        return records

    def update(self, gradients: Tensors, rate: float) -> None:
        self._descend(gradients, np.array(rate, self.dtype))

    def outputs(self, x: Array) -> Array:
        return self._outputs(tf.constant(x, self.dtype)).numpy()

    def state(self) -> State:
        step, vector = (tensor.numpy() for tensor in self._read())
        tensors: dict[str, Tensors] = {kind: {} for kind in self.variables}
        for kind, variables in self.variables.items():
            for name, variable in variables.items():
                size = math.prod(variable.shape)
                tensors[kind][name], vector = vector[:size].reshape(variable.shape), vector[size:]
        return State.of(int(step), tensors)

    def load(self, state: State) -> None:
        use_precision(self.dtype)  # the setting is global, and another trainer may have changed it
        self._assign(np.array(state.step), state.tensors())

    def read(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the step count, and all variables in one vector, which is quicker to fetch."""
        flat = [tf.reshape(v, [-1]) for group in self.variables.values() for v in group.values()]
        return tf.convert_to_tensor(self.optimizer.iterations), tf.concat(flat, axis=0)

    def assign(self, step: Array, tensors: dict[str, Tensors]) -> None:
        """Set the step count and the values of all variables."""
        self.optimizer.iterations.assign(step)
        for kind, variables in self.variables.items():
            for name, variable in variables.items():
                variable.assign(tensors[kind][name])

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


def _to_numpy(tensors: GraphTensors) -> Tensors:
    return {name: tensor.numpy() for name, tensor in tensors.items()}
