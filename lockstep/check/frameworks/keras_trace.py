"""Tracing a Keras model: known layers as a whole, and anything else by TensorFlow's operations."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_callbacks

from lockstep.check.frameworks.build import CREATED_AT
from lockstep.check.frameworks.keras_layers import LayerReader
from lockstep.check.frameworks.keras_noise import NORMAL_NOISE, all_layers, repeatable, replaced
from lockstep.check.frameworks.model import Inputs, flatten, keys_of
from lockstep.check.graph.graph import Graph
from lockstep.check.graph.recorder import Recorder, Scope
from lockstep.check.graph.views import Tensor

if TYPE_CHECKING:
    from lockstep.check.frameworks.keras_model import KerasModel

KINDS = {"Softmax": "softmax", "ConcatV2": "concat"}
CONSTANT_OPERATIONS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")


def trace(model: "KerasModel", inputs: Inputs, training: bool) -> Graph:
    tracer, tensors = Tracer(model), model.to_tensors(inputs)
    input_values = [tracer.recorder.add_input(tensor) for tensor in tensors]
    with ExitStack() as stack:
        stack.enter_context(model.keeping_buffers())
        stack.enter_context(repeatable(model.model, on_dropout=tracer.record_dropout))
        for name in NORMAL_NOISE:
            noise = partial(tracer.draw_noise, getattr(tf.random, name))
            stack.enter_context(patch.object(tf.random, name, noise))
        for operation, scope in _scopes(model.model):
            call = partial(tracer.call_layer, operation, operation.call, scope)
            stack.enter_context(replaced(operation, "call", call))
        stack.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
        tf.config.run_functions_eagerly(True)
        op_callbacks.add_op_callback(tracer.record_operation)
        stack.callback(op_callbacks.remove_op_callback, tracer.record_operation)
        with model.file.running("Its forward pass"):
            returned = model.call(tensors, training)
    outputs, names = list(flatten(returned, tf.is_tensor)), keys_of(returned, tf.is_tensor)
    return tracer.recorder.finish(model.file.source.name(), "keras", input_values, outputs, names)


def _scopes(model: keras.Model) -> Iterator[tuple[Any, Scope]]:
    """Yield every layer, and every `keras.ops` call of a functional model."""
    for layer in all_layers(model):
        for operation in getattr(layer, "operations", ()):
            if not isinstance(operation, keras.Layer):
                yield operation, Scope("", CREATED_AT.get(id(operation)), is_built_in=True)
        if layer is not model:
            is_model = isinstance(layer, keras.Model)
            is_built_in = type(layer).__module__.startswith("keras.") and not is_model
            is_leaf = is_built_in or len(all_layers(layer)) == 1
            place = CREATED_AT.get(id(layer))
            yield layer, Scope(layer.name, place, is_built_in, is_leaf, type(layer).__name__)


class Tracer:
    def __init__(self, model: "KerasModel") -> None:
        self.recorder = Recorder(model.get_weights(), np.asarray)
        self.reader = LayerReader(self.recorder, model.variables)
        self.variables = {id(each.value.handle): name for name, each in model.variables.items()}
        self.is_paused = False

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = was_paused

    def call_layer(self, layer: Any, call: Any, scope: Scope, *args: Any, **kwargs: Any) -> Any:
        if self.is_paused:
            return call(*args, **kwargs)
        outer = self.recorder.scopes[-1]
        # The parts of a built-in layer, such as attention's query, are not the user's own layers.
        with self.recorder.inside(outer if outer.is_built_in and outer.is_leaf else scope):
            if type(layer).call is keras.layers.TimeDistributed.call:
                return _all_steps_at_once(layer.layer, *args, **kwargs)
            if not self.reader.knows(layer):
                return call(*args, **kwargs)
            # A cell's activation is inside it, and any other layer's comes after it.
            activation = None if hasattr(layer, "state_size") else vars(layer).get("activation")
            with self.paused(), ExitStack() as stack:
                if activation:
                    stack.enter_context(replaced(layer, "activation", keras.activations.linear))
                outputs = call(*args, **kwargs)
                self.reader.record(layer, args, kwargs, outputs)
            return activation(outputs) if activation else outputs

    def draw_noise(self, draw: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        noise = draw(*args, **kwargs)
        self.recorder.randomness["normal"] += noise.shape.num_elements()
        return noise

    def record_dropout(self, x: Any, **settings: Any) -> Any:
        with self.paused():
            y = tf.identity(x)
        self.recorder.bind(y, self.recorder.dropout(self.recorder.value_of(x), **settings))
        return y

    def record_operation(
        self, name: Any, inputs: Any, attrs: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        name = tf.compat.as_str(name)
        if "Random" in name and "KeyCounter" not in name:
            self.recorder.randomness["other"] += 1
        if self.is_paused or name in CONSTANT_OPERATIONS or not (inputs and outputs):
            return
        with self.paused():
            if variable := self.variables.get(id(inputs[0])):
                self._record_read(name, variable, inputs, outputs[0])
                return
            tensors = [tf.convert_to_tensor(each) for each in inputs]
            if any(each.dtype in (tf.resource, tf.variant) for each in [*tensors, *outputs]):
                return
            values = [self.recorder.value_of(tensor) for tensor in tensors]
            arrays = [self.recorder.values[value] for value in values]
            self.recorder.operation(
                name,
                _replay(name, [each.dtype for each in tensors], attrs, len(outputs)),
                values,
                outputs,
                KINDS.get(name, "operation"),
                constants=tuple(x.item() for x in arrays if x.size == 1 and x.dtype.kind == "f"),
            )

    def _record_read(self, name: str, variable: str, inputs: Any, output: Any) -> None:
        recorder = self.recorder
        recorder.add_variable(output, variable)
        if name == "ResourceGather":
            table, rows = recorder.value_of(output), recorder.value_of(inputs[1])
            recorder.bind(output, recorder.apply("gather", lambda x, at: x[at], table, rows))


def _all_steps_at_once(layer: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    """Do what TimeDistributed does, but with one call of its layer, as a port would."""
    outputs = layer(tf.reshape(inputs, (-1, *inputs.shape[2:])), training=training)
    return tf.reshape(outputs, (*inputs.shape[:2], *outputs.shape[1:]))


def _replay(name: str, dtypes: list[Any], attrs: Any, count: int) -> Callable[..., list[Tensor]]:
    def run(*arrays: Tensor) -> list[Tensor]:
        tensors = [tf.constant(*pair) for pair in zip(arrays, dtypes, strict=True)]
        outputs = execute.execute(name.encode(), count, tensors, attrs, context.context())
        return [np.asarray(each) for each in outputs]

    return run
