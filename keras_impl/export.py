"""Export a trained network as a `.keras` file of built-in layers, which loads without Lockstep."""

from dataclasses import replace

import keras
from keras import layers, ops

from keras_impl.layers import masked
from keras_impl.network import BUILDERS, Builders, Network, attention
from lockstep_spec import Node, Spec, Tensors
from lockstep_spec import layers as specs
from lockstep_spec.export import Exported, LayerConstants

OUTPUT_ACTIVATIONS = {"binary_crossentropy": "sigmoid", "crossentropy": "softmax"}


def save(file: str, spec: Spec, weights: Tensors, constants: LayerConstants) -> Exported:
    """Save the network to a file, and return the names of its layers.

    The saved model outputs probabilities for classification, and values for regression.
    """
    network = Network(spec, _builders(weights, constants))
    for weight in network.weights:
        weight.variable.assign(weight.to_keras(weights))

    activations = spec.network.nodes_of(specs.Activation)
    for number, node in enumerate(activations):
        network.layers[node.name].name = f"{node.spec.function}{number}"
    name = OUTPUT_ACTIVATIONS.get(spec.network.loss)
    final_layers = [layers.Activation(name, name=f"{name}{len(activations)}")] if name else []
    network.model(*final_layers).save(file)
    return Exported([layer.name for layer in (*network.layers.values(), *final_layers)])


def _builders(weights: Tensors, constants: LayerConstants) -> Builders:
    """Return builders of built-in layers, for the specs whose usual builder won't do."""

    def with_any_bias(node: Node) -> keras.Layer:
        """Keep a bias ahead of BatchNorm if there is one, as there is after `mode=native`."""
        has_bias = f"{node.name}.bias" in weights
        return BUILDERS[type(node.spec)](replace(node, before_batch_norm=not has_bias))

    def activation(node: Node[specs.Activation]) -> keras.Layer:
        name = node.spec.function
        if name == "gelu" and constants.gelu == "tanh":  # no built-in layer has this one
            z = keras.Input(node.input.axes)
            return keras.Model(z, ops.gelu(z, approximate=True))
        return layers.LeakyReLU(constants.leak) if name == "leaky_relu" else layers.Activation(name)

    return {
        specs.Dense: with_any_bias,
        specs.Conv2d: with_any_bias,
        specs.Activation: activation,
        specs.Dropout: lambda node: None,
        specs.BatchNorm: lambda node: layers.BatchNormalization(epsilon=constants.norm_eps),
        specs.LayerNorm: lambda node: layers.LayerNormalization(
            epsilon=constants.eps_of_layer_norm
        ),
        specs.Positions: _positions,
        specs.Attention: lambda node: attention(node, layers.MultiHeadAttention),
    }


def _positions(node: Node) -> keras.Layer:
    # A model tracks only what depends on its inputs, so the positions are counted from the tokens.
    embedding = layers.Embedding(*node.input.axes)
    return masked(node, lambda x, real: x + embedding(ops.cumsum(ops.cast(real, "int32"), 1) - 1))
