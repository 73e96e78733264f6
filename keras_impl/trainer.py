"""The training step: forward, loss, `GradientTape`, `optimizer.apply`.

A runner turns the step into TensorFlow's graphs. It takes the steps of `train` and of `trace` with
the same graphs, so their results are identical.
"""

import math

import numpy as np
import tensorflow as tf

from keras_impl.batches import BatchRunner
from keras_impl.blocks import BlockRunner
from keras_impl.graphs import GraphTensors, Pass, to_graph
from keras_impl.layouts import to_tensors
from keras_impl.losses import Penalty, build_loss
from keras_impl.network import Network, use_precision
from keras_impl.optimizers import build_optimizer, clip_by_norm, moment_variable
from lockstep_spec import Array, Record, Spec, State, Steps, Tensors


class KerasTrainer:
    """The Keras implementation of `lockstep_spec.Trainer`."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.dtype = spec, spec.precision
        self.network = network = Network(spec)
        self.loss = build_loss(spec)
        self.weights = {weight.name: weight.variable for weight in network.trained}
        self.clip_norm = spec.optimizer.clip_norm
        self.optimizer = build_optimizer(spec.optimizer)
        self.optimizer.build(list(self.weights.values()))
        # Each variable of the state, with its kind and the weight whose layout it has.
        self.variables = [
            *(("weights", weight, weight.variable) for weight in network.trained),
            *(("statistics", weight, weight.variable) for weight in network.statistics),
            *(
                (moment, weight, moment_variable(self.optimizer, moment, weight.variable))
                for moment in spec.optimizer.moments
                for weight in network.trained
            ),
        ]
        runner = BlockRunner if spec.network.input.kind == "vector" else BatchRunner
        self.runner = runner(spec, network, self.gradients, self.descend)
        self._read = to_graph(self.read)
        self._descend = tf.function(self.descend, autograph=False)
        self._assign = tf.function(self.assign, autograph=False)

    def gradients(
        self, x: tf.Tensor, y: tf.Tensor, masks: GraphTensors, row_weights: tf.Tensor
    ) -> Pass:
        """Take a forward and a backward pass, with these masks for the dropout layers."""
        for name, mask in masks.items():
            self.network.layers[name].mask = mask
        with tf.GradientTape() as tape:
            if x.dtype.is_floating:
                tape.watch(x)  # or layers before the first weight would have no input gradient
            forward = self.network.forward(x, training=True)
            loss = self.loss(y, forward.output, row_weights)
            if self.spec.l1 or self.spec.l2:
                loss = sum(map(Penalty(self.spec.l1, self.spec.l2), self.network.penalised), loss)
        gradients = tape.gradient(loss, (self.weights, forward.inputs))
        # An embedding's gradient lists a row for each token. The optimizers need their sum.
        of_weights, of_inputs = tf.nest.map_structure(tf.convert_to_tensor, gradients)
        return Pass(loss, of_weights, forward.outputs, of_inputs)

    def descend(self, gradients: GraphTensors, rate: tf.Tensor) -> None:
        """Clip the gradients if the spec says so, and take one optimizer step."""
        self.optimizer.learning_rate = rate
        ordered = [gradients[name] for name in self.weights]
        self.optimizer.apply(clip_by_norm(ordered, self.clip_norm) if self.clip_norm else ordered)

    def train(self, steps: Steps) -> Array:
        return self.runner.train(steps)

    def trace(self, steps: Steps) -> list[Record]:
        passes = zip(self.runner.trace(steps), steps.sizes, strict=True)
        return [self._record(result, rows) for result, rows in passes]

    def update(self, gradients: Tensors, rate: float) -> None:
        converted = {weight.name: weight.to_keras(gradients) for weight in self.network.trained}
        self._descend(converted, np.array(rate, self.dtype))

    def outputs(self, x: Array) -> Array:
        return self.runner.outputs(x)

    def state(self) -> State:
        step, vector = (tensor.numpy() for tensor in self._read())
        tensors: dict[str, Tensors] = {}
        for kind, weight, variable in self.variables:
            size = math.prod(variable.shape)
            values, vector = vector[:size].reshape(variable.shape), vector[size:]
            tensors.setdefault(kind, {}).update(weight.from_keras(values))
        return State.of(int(step), tensors)

    def load(self, state: State) -> None:
        use_precision(self.dtype)  # the setting is global, and another trainer may have changed it
        tensors = state.tensors()
        arrays = [weight.to_keras(tensors[kind]) for kind, weight, _ in self.variables]
        self._assign(np.array(state.step), arrays)

    def read(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the step count, and all variables in one vector, which is quicker to fetch."""
        flat = [tf.reshape(variable, [-1]) for _, _, variable in self.variables]
        return tf.convert_to_tensor(self.optimizer.iterations), tf.concat(flat, axis=0)

    def assign(self, step: Array, arrays: list[Array]) -> None:
        """Set the step count and the values of all variables."""
        self.optimizer.iterations.assign(step)
        for (_, _, variable), values in zip(self.variables, arrays, strict=True):
            variable.assign(values)

    def _record(self, result: Pass, rows: int) -> Record:
        """Return the record of the step that was just taken, without any rows of padding."""

        def by_layer(tensors: GraphTensors) -> Tensors:
            names = (name for name in self.network.layers if name in tensors)
            return {name: tensors[name].numpy()[:rows] for name in names}

        arrays = [result.gradients[name].numpy() for name in self.weights]
        gradients = to_tensors(self.network.trained, arrays)
        outputs, input_gradients = by_layer(result.outputs), by_layer(result.input_gradients)
        return Record(outputs, float(result.loss), gradients, self.state(), input_gradients)
