"""Export a trained network as the state dict of an `nn.Sequential`, to load without Lockstep."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import torch
from torch import nn

from lockstep_spec import Node, Spec, Tensors
from lockstep_spec import layers as specs
from lockstep_spec.export import Exported, LayerConstants
from torch_impl.layers import ChannelsFirst, Dropout, Residual
from torch_impl.layouts import ModelTensors
from torch_impl.network import BUILDERS, Builders, batch_norm, build_network, layer_norm
from torch_impl.source import constructor, program

Model = TypeVar("Model", bound=nn.Sequential)

# `torch.nn` has all of these, so a network of them needs no source.
DENSE_LAYERS = (specs.Dense, specs.Activation, specs.Dropout, specs.BatchNorm, specs.LayerNorm)
OUTPUT_ACTIVATIONS = {"binary_crossentropy": nn.Sigmoid(), "crossentropy": nn.Softmax(dim=1)}


def save(file: str, spec: Spec, weights: Tensors, constants: LayerConstants) -> Exported:
    """Save the network's state dict to a file, and return the code that creates each layer.

    The saved model outputs probabilities for classification, and values for regression.
    """
    builders = _builders(weights, constants)
    model = build_network(spec.network, getattr(torch, spec.precision), builders)
    for name, array in ModelTensors(model, spec.network.statistics).arrays().items():
        array[...] = weights[name]
    model = _for_predicting(model)
    if spec.network.input.kind == "image":
        model.insert(0, ChannelsFirst())
    if spec.network.loss in OUTPUT_ACTIVATIONS:
        model.append(OUTPUT_ACTIVATIONS[spec.network.loss])
    is_dense = all(type(node.spec) in DENSE_LAYERS for node in spec.network.nodes)
    source = None if is_dense else program(model, spec)
    torch.save(model.state_dict(), file)
    return Exported([constructor(layer) for layer in model], source)


def _builders(weights: Tensors, constants: LayerConstants) -> Builders:
    """Return the builders that depend on how the network was trained."""

    def with_any_bias(node: Node) -> nn.Module:
        """Keep a bias ahead of BatchNorm if there is one, as there is after `mode=native`."""
        has_bias = f"{node.name}.bias" in weights
        return BUILDERS[type(node.spec)](replace(node, before_batch_norm=not has_bias))

    def activation(node: Node[specs.Activation]) -> nn.Module:
        if node.spec.function == "gelu" and constants.gelu == "tanh":
            return nn.GELU("tanh")
        is_leaky = node.spec.function == "leaky_relu"
        return nn.LeakyReLU(constants.leak) if is_leaky else BUILDERS[specs.Activation](node)

    return {
        specs.Dense: with_any_bias,
        specs.Conv2d: with_any_bias,
        specs.Activation: activation,
        specs.BatchNorm: partial(batch_norm, eps=constants.norm_eps),
        specs.LayerNorm: partial(layer_norm, eps=constants.eps_of_layer_norm),
    }


def _for_predicting(model: Model) -> Model:
    """Return the layers without dropout, keyed by position and not by name."""
    for layer in model:
        if isinstance(layer, Residual):
            layer.body, layer.shortcut = map(_for_predicting, (layer.body, layer.shortcut))
    return type(model)(*(layer for layer in model if not isinstance(layer, Dropout)))
