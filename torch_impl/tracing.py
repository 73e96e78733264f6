"""Watch what passes through a model's layers, forwards and backwards, without changing a bit."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from lockstep_spec import Array, Network, Node, Shape, Tensors
from lockstep_spec.network import first_layers
from torch_impl.network import named_layers
from torch_impl.texts import GroupedTextModel


class Recorder(ExitStack):
    """Hooks that copy each layer's output and its input's gradient, until the `with` block ends."""

    def __init__(self, model: nn.Module, network: Network) -> None:
        super().__init__()
        self.model = model
        layers, first = dict(named_layers(model)), set(first_layers(network.tree))
        for node in network.nodes:
            layer = layers[node.name]
            self.enter_context(layer.register_forward_hook(partial(self._after, node)))
            if node.name not in first:
                self.enter_context(layer.register_forward_pre_hook(partial(self._before, node)))

    def start(self, batch_size: int) -> tuple[Tensors, Tensors]:
        """Return two dictionaries, which the next step fills with outputs and input gradients."""
        self.batch_size = batch_size
        self.outputs: Tensors = {}
        self.input_gradients: Tensors = {}
        return self.outputs, self.input_gradients

    def _before(self, node: Node, layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        x, *others = inputs
        if not x.requires_grad:  # no layer before this one has weights
            x = x.detach().requires_grad_()
        x.register_hook(
            partial(self._keep, self.input_gradients, node.name, node.input, self._rows)
        )
        return x, *others

    def _after(self, node: Node, layer: nn.Module, inputs: object, output: torch.Tensor) -> None:
        self._keep(self.outputs, node.name, node.output, self._rows, output)

    @property
    def _rows(self) -> Array | None:
        """Return the rows of the group of texts that is being read, if any."""
        return self.model.rows if isinstance(self.model, GroupedTextModel) else None

    def _keep(
        self, arrays: Tensors, name: str, shape: Shape, rows: Array | None, tensor: torch.Tensor
    ) -> None:
        array = (tensor.movedim(1, -1) if shape.kind == "image" else tensor).numpy(force=True)
        if rows is None:
            arrays[name] = array.copy()
            return
        if name not in arrays:
            arrays[name] = np.zeros((self.batch_size, *shape.axes), array.dtype)
        arrays[name][rows, : array.shape[1]] = array
