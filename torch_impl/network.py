"""The `torch.nn.Sequential` model, and the layout of its weights."""

import torch
from torch import nn

from lockstep_spec import Array, Network
from torch_impl.layers import ACTIVATIONS


def build_network(network: Network, dtype: torch.dtype) -> nn.Sequential:
    model = nn.Sequential()
    for number, inputs, outputs, activation in network.layers:
        model.add_module(f"dense{number}", nn.Linear(inputs, outputs, dtype=dtype))
        if activation:
            model.add_module(f"activation{number}", ACTIVATIONS[activation]())
    return model


def to_torch_layout(array: Array, dtype: torch.dtype) -> torch.Tensor:
    """A copy of a weight, gradient or moment. PyTorch keeps matrices as (outputs, inputs)."""
    return torch.tensor(array.T, dtype=dtype).contiguous()


def from_torch_layout(tensor: torch.Tensor) -> Array:
    return tensor.detach().numpy().T.copy()
