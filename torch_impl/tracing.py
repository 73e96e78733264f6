"""Watch what passes through a model's layers, forwards and backwards, without changing a bit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from lockstep_spec import Array, Network, Node, Shape, Tensors


@contextmanager
def watch(
    network: Network,
    layers: Mapping[str, nn.Module],
    to_array: Callable[[torch.Tensor, Shape], Array],
) -> Iterator[tuple[Tensors, Tensors]]:
    """Yield two dictionaries that hooks fill with each layer's output and its input's gradient."""
    outputs: Tensors = {}
    input_gradients: Tensors = {}

    def keep(arrays: Tensors, name: str, shape: Shape, tensor: torch.Tensor) -> None:
        arrays[name] = to_array(tensor, shape)

    def before(node: Node, layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        x, *others = inputs
        if not x.requires_grad:  # no layer before this one has weights
            x = x.detach().requires_grad_()
        x.register_hook(partial(keep, input_gradients, node.name, node.input))
        return x, *others

    def after(node: Node, layer: nn.Module, inputs: object, output: torch.Tensor) -> None:
        keep(outputs, node.name, node.output, output)

    first = set(_first_layers(network.tree))
    with ExitStack() as hooks:
        for node in network.nodes:
            layer = layers[node.name]
            hooks.enter_context(layer.register_forward_hook(partial(after, node)))
            if node.name not in first:
                hooks.enter_context(layer.register_forward_pre_hook(partial(before, node)))
        yield outputs, input_gradients


def _first_layers(nodes: Sequence[Node]) -> Iterator[str]:
    """Yield the names of the layers that read the data."""
    for node in nodes[:1]:
        yield from (node.name, *_first_layers(node.body), *_first_layers(node.shortcut))
