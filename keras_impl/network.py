"""Build a Keras layer for each layer spec, and connect them."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import layers, ops

from keras_impl.activations import ACTIVATIONS
from keras_impl.layers import Attention, BatchNorm, Dropout, Positions, is_masked, masked
from keras_impl.layouts import Weight
from lockstep_spec import Node, Spec
from lockstep_spec import layers as specs
from lockstep_spec.shapes import PADDING

Builders = dict[type[specs.LayerSpec], Callable[[Node[Any]], keras.Layer]]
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
    """A network's Keras layers, by name. `overrides` replaces some of the `BUILDERS`."""

    def __init__(self, spec: Spec, overrides: Builders | None = None) -> None:
        use_precision(spec.precision)
        self.tree, nodes = spec.network.tree, spec.network.nodes
        self.reads_text = spec.network.input.kind == "tokens"
        self.layers = {node.name: _build(node, BUILDERS | (overrides or {})) for node in nodes}
        self.input = keras.Input(spec.network.input.axes, dtype=spec.input_dtype)
        self.output = self.forward(self.input)  # this creates the variables
        self.weights = [
            Weight(node, variable) for node in nodes for variable in self.layers[node.name].weights
        ]
        penalised = set(spec.network.penalised)
        self.penalised = [w.variable for w in self.weights if penalised.issuperset(w.names)]

    def forward(self, x: Tensor, **options: bool) -> Tensor:
        """Return the last layer's output. The option `training` is passed to each layer."""
        real = ops.not_equal(x, PADDING) if self.reads_text else None
        return self.apply_all(self.tree, x, real, options)

    def apply_all(
        self, nodes: Sequence[Node], x: Tensor, real: Tensor, options: dict[str, bool]
    ) -> Tensor:
        for node in nodes:
            x = self.apply(node, x, real, options)
        return x

    def apply(self, node: Node, x: Tensor, real: Tensor, options: dict[str, bool]) -> Tensor:
        layer = self.layers[node.name]
        if node.body:
            x = [self.apply_all(branch, x, real, options) for branch in (node.body, node.shortcut)]
        return layer([x, real] if is_masked(layer) else x, **options)


def _build(node: Node, builders: Builders) -> keras.Layer:
    spec_type = type(node.spec)
    if spec_type not in builders:
        raise ValueError(
            f"Keras has no builder for {node.name}, a {spec_type.__name__} layer. "
            "Add one to keras_impl.network.BUILDERS."
        )
    layer = builders[spec_type](node)
    layer.name = node.name
    return layer
