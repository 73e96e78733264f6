"""Build the `torch.nn.Sequential` model from a tree of layer specs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from lockstep_spec import Network, Node
from lockstep_spec import layers as specs
from torch_impl import layers
from torch_impl.activations import ACTIVATIONS

Builder = Callable[[Node[Any]], nn.Module]
Builders = Mapping[type[specs.LayerSpec], Builder]


def batch_norm(node: Node, **options: Any) -> nn.Module:
    norm = nn.BatchNorm2d if node.input.kind == "image" else nn.BatchNorm1d
    return norm(node.input.features, **options)


def layer_norm(node: Node, **options: Any) -> nn.Module:
    norm = layers.ChannelNorm if node.input.kind == "image" else nn.LayerNorm
    return norm(node.input.features, **options)


def convolution(node: Node[specs.Conv2d], bias: bool) -> nn.Module:
    spec = node.spec
    (top, bottom), (left, right) = spec.margins(node.input)
    arguments = (node.input.features, spec.filters, spec.kernel, spec.stride, (top, left))
    if (top, left) == (bottom, right):
        return nn.Conv2d(*arguments, bias=bias)
    return layers.UnevenConv2d(*arguments, bias=bias, extra=(bottom - top, right - left))


def recurrent(
    layer: type[nn.LSTM | nn.GRU], node: Node[specs.LSTM | specs.GRU]
) -> nn.LSTM | nn.GRU:
    return layer(node.input.features, node.spec.units, batch_first=True)


def lstm_with_one_bias(node: Node) -> nn.Module:
    """Return an LSTM whose second bias stays 0. Training both would move their sum twice as far."""
    lstm = recurrent(layers.LSTM, node)
    nn.init.zeros_(lstm.get_parameter("bias_hh_l0")).requires_grad_(False)
    return lstm


BUILDERS: dict[type[specs.LayerSpec], Builder] = {
    specs.Dense: lambda node: nn.Linear(node.input.features, node.spec.units, node.has_bias),
    specs.Activation: lambda node: ACTIVATIONS[node.spec.function](),
    specs.Dropout: lambda node: layers.Dropout(),
    specs.BatchNorm: batch_norm,
    specs.LayerNorm: layer_norm,
    specs.Residual: lambda node: layers.Residual(),  # `_add_layers` fills its branches
    specs.Conv2d: lambda node: convolution(node, node.has_bias),
    specs.MaxPool: lambda node: nn.MaxPool2d(node.spec.size, node.spec.step),
    specs.AvgPool: lambda node: nn.AvgPool2d(node.spec.size, node.spec.step),
    specs.GlobalAvgPool: lambda node: layers.GlobalAvgPool(),
    specs.Flatten: lambda node: layers.Flatten(),
    specs.Embedding: lambda node: nn.Embedding(node.input.vocabulary, node.spec.width),
    specs.Positions: lambda node: layers.Positions(node.input.axes[0], node.input.features),
    specs.LSTM: lstm_with_one_bias,
    specs.GRU: lambda node: recurrent(layers.GRU, node),
    specs.Attention: lambda node: layers.SelfAttention(node.input.features, node.spec.heads),
    specs.Mean: lambda node: layers.Mean(),
    specs.Last: lambda node: layers.Last(),
}


def build_network(network: Network, dtype: torch.dtype, overrides: Builders) -> nn.Sequential:
    """Return the model. `overrides` has the builders to use instead of those in `BUILDERS`."""
    model = layers.TextModel() if network.input.kind == "tokens" else nn.Sequential()
    _add_layers(model, network.tree, {**BUILDERS, **overrides})
    return model.to(dtype)


def named_layers(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Yield each layer with its name, in the order of `network.nodes`."""
    for name, layer in model.named_children():
        if isinstance(layer, layers.Residual):
            yield from named_layers(layer.body)
            yield from named_layers(layer.shortcut)
        yield name, layer


def predict(model: nn.Module, *inputs: Any) -> Any:
    """Return the model's outputs in evaluation mode, and switch back to training mode."""
    model.eval()
    with torch.no_grad():
        outputs = model(*inputs).numpy(force=True)
    model.train()
    return outputs


def _add_layers(model: nn.Sequential, nodes: Sequence[Node], builders: Builders) -> None:
    for node in nodes:
        if (spec_type := type(node.spec)) not in builders:
            raise NotImplementedError(
                f"PyTorch has no builder for {node.name}. "
                f"Add one for {spec_type.__name__} to BUILDERS in torch_impl/network.py."
            )
        layer = builders[spec_type](node)
        if isinstance(layer, layers.Residual):
            _add_layers(layer.body, node.body, builders)
            _add_layers(layer.shortcut, node.shortcut, builders)
        model.add_module(node.name, layer)
