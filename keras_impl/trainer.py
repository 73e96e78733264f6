"""The training step: forward, loss, `GradientTape`, `optimizer.apply`, in a loop compiled by XLA.

A call into TensorFlow costs far more than a small network's step, so one call takes many steps.
`trace` calls that same compiled loop for one step at a time, and so gets the same bits.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_impl.blocks import Block, blocks
from keras_impl.layers import Dropout
from keras_impl.losses import build_loss
from keras_impl.network import build_network, named_weights, use_precision
from keras_impl.optimizers import build_optimizer, clipped, moment_variable
from lockstep_spec import Array, Record, Spec, State, Steps, Tensors

TensorsInGraph = dict[str, tf.Tensor]


class KerasTrainer:
    """`lockstep_spec.Trainer`, in Keras."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.dtype = spec, spec.precision
        use_precision(self.dtype)
        self.network = build_network(spec)
        self.dropouts = [layer for layer in self.network.layers if isinstance(layer, Dropout)]
        self.loss = build_loss(spec)
        variables = named_weights(self.network).items()
        self.weights = {name: each for name, each in variables if each.trainable}
        self.statistics = {name: each for name, each in variables if not each.trainable}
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
        # The Sequential's own graph, with every layer's output exposed.
        outputs = {layer.name: layer.output for layer in self.network.layers}
        self.exposed = keras.Model(self.network.inputs[0], outputs)

        any_rows = tf.TensorSpec((None, spec.network.sizes[0]), self.dtype)
        self._outputs = _graph(self.network, any_rows)
        self._read = _graph(self.read)
        self._loops: dict[int, Callable[..., Any]] = {}  # by the rows of a batch
        self._descend = tf.function(self.descend, autograph=False)
        self._assign = tf.function(self.assign, autograph=False)

    def gradients(
        self, x: tf.Tensor, y: tf.Tensor, row_weights: tf.Tensor
    ) -> tuple[tf.Tensor, TensorsInGraph, TensorsInGraph]:
        """The loss, its gradients, and each layer's output."""
        with tf.GradientTape() as tape:
            outputs = self.exposed(x, training=True)
            loss = self.loss(y, outputs[self.network.layers[-1].name], row_weights)
            loss = sum(self.network.losses, loss)  # the penalties
        return loss, tape.gradient(loss, self.weights), outputs

    def descend(self, gradients: TensorsInGraph, rate: tf.Tensor) -> None:
        self.optimizer.learning_rate = rate
        in_order = [gradients[name] for name in self.weights]
        self.optimizer.apply(clipped(in_order, self.clip_norm) if self.clip_norm else in_order)

    def loop(self, block: Block, start: tf.Tensor, stop: tf.Tensor) -> Any:
        """Take steps from a block. Return their losses, and the last's gradients and outputs."""

        def step(i: tf.Tensor, losses: tf.Tensor, *_: TensorsInGraph) -> Any:
            rows, row_weights = block.batch(i)
            x, y, *masks = (tf.gather(values, rows) for values in (block.x, block.y, *block.masks))
            for dropout, mask in zip(self.dropouts, masks, strict=True):
                dropout.factors = mask
            loss, gradients, outputs = self.gradients(x, y, row_weights)
            self.descend(gradients, block.rates[i])
            return i + 1, tf.tensor_scatter_nd_update(losses, [[i]], [loss]), gradients, outputs

        gradients = {name: tf.zeros(w.shape, self.dtype) for name, w in self.weights.items()}
        outputs = {
            name: tf.zeros((block.rows, output.shape[-1]), self.dtype)
            for name, output in self.exposed.output.items()
        }
        before = (start, tf.zeros_like(block.rates), gradients, outputs)
        return tf.while_loop(lambda i, *_: i < stop, step, before)[1:]

    def train(self, steps: Steps) -> Array:
        losses = [
            self._run(block, 0, count)[0].numpy()[:count]
            for block, count in blocks(steps, self.spec)
        ]
        return np.concatenate(losses)

    def trace(self, steps: Steps) -> list[Record]:
        records, sizes = [], iter(steps.sizes)
        for block, count in blocks(steps, self.spec):
            for i in range(count):
                losses, gradients, outputs = self._run(block, i, i + 1)
                names, rows = (layer.name for layer in self.network.layers), next(sizes)
                in_order = {name: outputs[name].numpy()[:rows] for name in names}
                loss = float(losses.numpy()[i])
                records.append(Record(in_order, loss, _arrays(gradients), self.state()))
        return records

    def update(self, gradients: Tensors, rate: float) -> None:
        self._descend(gradients, np.array(rate, self.dtype))

    def outputs(self, x: Array) -> Array:
        return self._outputs(tf.constant(x, self.dtype)).numpy()

    def state(self) -> State:
        step, tensors = self._read()
        return State.of(int(step), {kind: _arrays(each) for kind, each in tensors.items()})

    def load(self, state: State) -> None:
        use_precision(self.dtype)  # the setting is global, and another trainer may have changed it
        self._assign(np.array(state.step), state.tensors())

    def read(self) -> Any:
        variables = (self.optimizer.iterations, self.variables)
        return tf.nest.map_structure(tf.convert_to_tensor, variables)

    def assign(self, step: Array, tensors: dict[str, Tensors]) -> None:
        self.optimizer.iterations.assign(step)
        for kind, variables in self.variables.items():
            for name, variable in variables.items():
                variable.assign(tensors[kind][name])

    def _run(self, block: Block, start: int, stop: int) -> Any:
        arguments = (block, tf.constant(start), tf.constant(stop))
        if block.rows not in self._loops:
            self._loops[block.rows] = _graph(self.loop, *arguments, compiled=True)
        return self._loops[block.rows](*arguments)


def _graph(function: Callable[..., Any], *like: Any, compiled: bool = False) -> Callable[..., Any]:
    """For arguments like these alone. A `tf.function` takes longer to find out which graph a call
    needs than to run a small one."""
    return tf.function(function, jit_compile=compiled, autograph=False).get_concrete_function(*like)


def _arrays(tensors: TensorsInGraph) -> Tensors:
    return {name: tensor.numpy() for name, tensor in tensors.items()}
