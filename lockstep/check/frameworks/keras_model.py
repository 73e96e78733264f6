"""A Keras model behind the interface that checks use."""

import inspect
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf

from lockstep.check.frameworks.keras_noise import all_layers, repeatable
from lockstep.check.frameworks.model import (
    Inputs,
    InputSpec,
    Masks,
    Model,
    OutputGradients,
    flatten,
)
from lockstep.check.graph.graph import Graph
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.user_file import UserFile
from lockstep.errors import BadInput


class KerasModel(Model):
    framework = "keras"

    def __init__(self, file: UserFile, model: keras.Model) -> None:
        if (backend := keras.backend.backend()) != "tensorflow":
            raise BadInput(f"It runs Keras on {backend}, but check needs the TensorFlow backend.")
        self.file, self.model = file, model
        if isinstance(declared := self._declared_inputs(), dict):
            self.input_names = tuple(declared)

    @property
    def can_train(self) -> bool:
        model, usual = self.model, keras.Model
        is_custom = any(
            getattr(type(model), name) is not getattr(usual, name)
            for name in ("train_step", "compute_loss")
        )
        has_loss = getattr(model, "loss", None) is not None or is_custom or bool(model.losses)
        return has_loss and getattr(model, "optimizer", None) is not None

    @property
    def variables(self) -> dict[str, keras.Variable]:
        """The model's weights by their paths. Keras lets two of them have the same path."""
        seen, variables = Counter[str](), {}
        for variable in self.model.weights:
            if "float" in variable.dtype:
                path = variable.path
                variables[f"{path}#{seen[path] + 1}" if seen[path] else path] = variable
                seen[path] += 1
        return variables

    def to_tensors(self, arrays: Inputs) -> list[tf.Tensor]:
        dtypes = {"f": self.model.compute_dtype, "b": "bool"}
        return [tf.constant(each.astype(dtypes.get(each.dtype.kind, "int32"))) for each in arrays]

    def pack(self, tensors: list[Any]) -> Any:
        """Arrange the inputs as the model's first argument."""
        declared, names = self._declared_inputs(), self.input_names
        if isinstance(declared, dict):
            names = names if set(names or ()) == declared.keys() else tuple(declared)
        elif declared is not None:
            names = None
        if names:
            return dict(zip(names, tensors, strict=True))
        return tensors[0] if len(tensors) == 1 else tensors

    def forward(self, tensors: list[Any], training: bool) -> list[tf.Tensor]:
        return list(flatten(self.call(tensors, training), tf.is_tensor))

    def call(self, tensors: list[Any], training: bool) -> Any:
        """Pass several inputs as one list, or as several arguments if call() requires those."""
        parameters = inspect.signature(type(self.model).call).parameters.values()
        required = [
            each
            for each in parameters
            if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
        ]
        takes_several = len([each for each in required if each.name != "training"]) > 2
        arguments = tensors if takes_several else [self.pack(tensors)]
        return self.model(*arguments, training=training)

    @contextmanager
    def keeping_buffers(self) -> Iterator[None]:
        """Undo what a pass in training mode does to the running statistics."""
        before = [(each, each.numpy()) for each in self.model.non_trainable_weights]
        try:
            yield
        finally:
            for variable, values in before:
                variable.assign(values)

    def input_specs(self) -> list[InputSpec] | None:
        tensors = flatten(self._declared_inputs(), lambda x: isinstance(x, keras.KerasTensor))
        if specs := [(tuple(each.shape[1:]), each.dtype) for each in tensors]:
            return specs
        shape = (self.model.get_build_config() or {}).get("input_shape", ())
        is_one_shape = shape and all(isinstance(length, int | None) for length in shape)
        return [(tuple(shape[1:]), "float32")] if is_one_shape else None

    def get_weights(self) -> Weights:
        return {name: np.asarray(each.numpy()) for name, each in self.variables.items()}

    def set_weights(self, weights: Weights) -> None:
        variables = self.variables
        for name, values in weights.items():
            variables[name].assign(values)

    def trainable(self) -> dict[str, bool]:
        """A variable that is not trainable although its layer is, counts as a buffer."""
        trained = {id(variable) for variable in self.model.trainable_weights}
        frozen_layers = [layer for layer in all_layers(self.model) if not layer.trainable]
        frozen = {id(variable) for layer in frozen_layers for variable in layer.weights}
        return {
            name: id(variable) in trained
            for name, variable in self.variables.items()
            if id(variable) in trained | frozen
        }

    def predict(self, inputs: Inputs) -> list[Tensor]:
        with self.file.running("Predicting"):
            if not self.model.built:  # Its initialisers need real noise.
                self.forward(self.to_tensors(inputs), training=False)
            with self.keeping_buffers(), repeatable(self.model):
                return [each.numpy() for each in self.forward(self.to_tensors(inputs), False)]

    def trace(self, inputs: Inputs, training: bool) -> Graph:
        from lockstep.check.frameworks.keras_trace import trace

        return trace(self, inputs, training)

    def has_embedding(self) -> bool:
        return any(isinstance(layer, keras.layers.Embedding) for layer in all_layers(self.model))

    def statistics_after(self, inputs: Inputs) -> Weights:
        with self.file.running("Its forward pass"), self.keeping_buffers(), repeatable(self.model):
            self.forward(self.to_tensors(inputs), training=True)
            return self.get_weights()

    def gradients(
        self, inputs: Inputs, output_gradients: OutputGradients, masks: Masks, through_stops: bool
    ) -> Weights:
        flags = self.trainable()
        trainable = {name: each for name, each in self.variables.items() if flags.get(name)}
        with self.file.running("Backpropagation"), self.keeping_buffers():
            stops = (
                patch.object(tf, "stop_gradient", tf.identity) if through_stops else nullcontext()
            )
            with repeatable(self.model, masks), stops, tf.GradientTape() as tape:
                outputs = self.forward(self.to_tensors(inputs), training=True)
                mixes = output_gradients([each.numpy() for each in outputs])
                totals = [
                    tf.reduce_sum(output * tf.constant(mix, output.dtype))
                    for output, mix in zip(outputs, mixes, strict=True)
                    if output.dtype.is_floating
                ]
            found = tape.gradient(totals, list(trainable.values()))
        pairs = zip(trainable, found, strict=True)
        return {
            name: tf.convert_to_tensor(each).numpy() for name, each in pairs if each is not None
        }

    def set_eps(self, variable: str, eps: float) -> None:
        wanted = self.variables[variable]
        for layer in all_layers(self.model):
            if hasattr(layer, "epsilon") and any(each is wanted for each in layer.weights):
                layer.epsilon = eps

    def save_weights(self, path: Path) -> None:
        if path.suffix == ".keras":
            self.model.save(path)
        else:
            self.model.save_weights(path)

    def load_weights(self, path: Path) -> None:
        self.model.load_weights(path)

    def _declared_inputs(self) -> Any:
        """Return the symbolic inputs of a functional or Sequential model, and otherwise None."""
        if isinstance(self.model, keras.Sequential):
            return getattr(self.model, "inputs", None)
        return self.model.input if isinstance(self.model, keras.Function) else None
