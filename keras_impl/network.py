"""Build a Keras layer for each layer spec, and connect them."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers, ops

from keras_impl.activations import ACTIVATIONS
from keras_impl.layers import Attention, BatchNorm, Dropout, Positions, is_masked, masked
from keras_impl.layouts import Weight
from lockstep_spec import Node, Spec
from lockstep_spec import layers as specs
from lockstep_spec.shapes import PADDING

Builders = dict[type[specs.LayerSpec], Callable[[Node[Any]], keras.Layer | None]]
Tensor = Any  # TensorFlow's, or Keras' symbolic one


def convolution(node: Node[specs.Conv2d]) -> keras.Layer:
    spec = node.spec
    padding = "same" if spec.padding == "same" else "valid"
    layer = layers.Conv2D(spec.filters, spec.kernel, spec.stride, padding, use_bias=node.has_bias)
    if isinstance(spec.padding, int):
        return keras.Sequential([layers.ZeroPadding2D(spec.padding), layer])
    return layer


def attention(node: Node[specs.Attention], layer_class: type = Attention) -> keras.Layer:
    layer = layer_class(node.spec.heads, node.input.features // node.spec.heads, use_bias=False)
    return masked(node, lambda x, real: layer(x, x, attention_mask=ops.expand_dims(real, 1)))


def mean(x: Tensor, real: Tensor) -> Tensor:
    return layers.GlobalAveragePooling1D()(x, mask=real)


def last(x: Tensor, real: Tensor) -> Tensor:
    position = ops.sum(ops.cast(real, "int32"), axis=1) - 1
    return ops.squeeze(ops.take_along_axis(x, ops.reshape(position, (-1, 1, 1)), axis=1), axis=1)


BUILDERS: Builders = {
    specs.Dense: lambda node: layers.Dense(node.spec.units, use_bias=node.has_bias),
    specs.Activation: lambda node: layers.Activation(ACTIVATIONS[node.spec.function]),
    specs.Dropout: lambda node: Dropout(),
    # Keras' momentum weights the old value and PyTorch's the new one, so 0.9 here is PyTorch's 0.1.
    specs.BatchNorm: lambda node: BatchNorm(momentum=0.9, epsilon=1e-5),
    specs.LayerNorm: lambda node: layers.LayerNormalization(epsilon=1e-5),
    specs.Residual: lambda node: layers.Add(),
    specs.Conv2d: convolution,
    specs.MaxPool: lambda node: layers.MaxPooling2D(node.spec.size, node.spec.step),
    specs.AvgPool: lambda node: layers.AveragePooling2D(node.spec.size, node.spec.step),
    specs.GlobalAvgPool: lambda node: layers.GlobalAveragePooling2D(),
    specs.Flatten: lambda node: layers.Flatten(),
    specs.Embedding: lambda node: layers.Embedding(node.input.vocabulary, node.spec.width),
    specs.Positions: lambda node: Positions(*node.input.axes),
    # The padding comes after a text, so it can't reach a real token's state and needs no mask.
    specs.LSTM: lambda node: layers.LSTM(node.spec.units, return_sequences=True),
    specs.GRU: lambda node: layers.GRU(node.spec.units, return_sequences=True),
    specs.Attention: attention,
    specs.Mean: lambda node: masked(node, mean),
    specs.Last: lambda node: masked(node, last),
}


def use_precision(dtype: str) -> None:
    """Set the dtype that Keras computes in, for the whole process.

    Layers follow the dtype policy, while losses, optimizers and constants follow `floatx`.
    """
    keras.config.set_floatx(dtype)
    keras.config.set_dtype_policy(dtype)


class Network:
    """A network's Keras layers, by name. `overrides` replaces some of the `BUILDERS`.

    A layer whose builder returns None is left out.
    """

    def __init__(self, spec: Spec, overrides: Builders | None = None) -> None:
        use_precision(spec.precision)
        self.tree, self.reads_text = spec.network.tree, spec.network.input.kind == "tokens"
        self.layers: dict[str, keras.Layer] = {}
        builders = BUILDERS | (overrides or {})
        for node in spec.network.nodes:
            if type(node.spec) not in builders:
                raise ValueError(
                    f"Keras has no builder for {node.name}, a {type(node.spec).__name__} layer. "
                    "Add one to keras_impl.network.BUILDERS."
                )
            if (layer := builders[type(node.spec)](node)) is not None:
                self.layers[node.name], layer.name = layer, node.name

        # A pass over a symbolic input creates the variables. A `keras.Model` is made from it too.
        self.symbolic = self.forward(keras.Input(spec.network.input.axes, dtype=spec.input_dtype))
        self.weights = [
            Weight(node, variable)
            for node in spec.network.nodes
            if node.name in self.layers
            for variable in self.layers[node.name].weights
        ]
        self.trained = [weight for weight in self.weights if weight.variable.trainable]
        self.statistics = [weight for weight in self.weights if not weight.variable.trainable]
        penalised = spec.network.penalised
        self.penalised = [weight.variable for weight in self.trained if weight.name in penalised]

    def forward(self, x: Tensor, **options: bool) -> "Forward":
        """Apply the layers. The option `training` is passed on to each."""
        return Forward(self, x, options)

    def predict(self, x: Tensor) -> Tensor:
        return self.forward(x).output

    def model(self, *final_layers: keras.Layer) -> keras.Model:
        """Return a model of the layers and any further ones. It is a `Sequential` if it can be."""
        data, output = self.symbolic.data, self.symbolic.output
        if not self.reads_text and not any(node.body for node in self.tree):
            return keras.Sequential([data, *self.layers.values(), *final_layers])
        for layer in final_layers:
            output = layer(output)
        return keras.Model(data, output)


class Forward:
    """A forward pass over some data, which keeps each layer's input and output."""

    def __init__(self, network: Network, data: Tensor, options: dict[str, bool]) -> None:
        self.layers, self.data, self.options = network.layers, data, options
        self.real = ops.not_equal(data, PADDING) if network.reads_text else None
        self.inputs: dict[str, Tensor] = {}  # except where that is the data
        self.outputs: dict[str, Tensor] = {}
        self.output = self.apply_all(network.tree, data)

    def apply_all(self, nodes: Sequence[Node], x: Tensor) -> Tensor:
        for node in nodes:
            if node.name in self.layers:
                x = self.outputs[node.name] = self.apply(node, x)
        return x

    def apply(self, node: Node, x: Tensor) -> Tensor:
        if x is not self.data:
            # Both branches of a block read one tensor. A copy has the gradient through one alone.
            x = self.inputs[node.name] = tf.identity(x) if tf.is_tensor(x) else x
        if node.body:
            x = [self.apply_all(node.body, x), self.apply_all(node.shortcut, x)]
        layer = self.layers[node.name]
        return layer([x, self.real] if is_masked(layer) else x, **self.options)
