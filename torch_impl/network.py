"""The `torch.nn.Sequential` model, and the layout of its weights."""

import torch
from torch import nn

from lockstep_spec import Array, Network
from torch_impl.activations import ACTIVATIONS
from torch_impl.layers import NORMS, Dropout


def build_network(network: Network, dtype: torch.dtype) -> nn.Sequential:
    model = nn.Sequential()
    for layer in network.layers:
        dense = nn.Linear(layer.inputs, layer.outputs, bias=layer.has_bias)
        model.add_module(f"dense{layer.number}", dense)
        if layer.norm != "none":
            model.add_module(f"norm{layer.number}", NORMS[layer.norm](layer.outputs))
        if layer.activation:
            model.add_module(f"activation{layer.number}", ACTIVATIONS[layer.activation]())
        if layer.dropout:
            model.add_module(f"dropout{layer.number}", Dropout())
    return model.to(dtype)


def predict(model: nn.Module, x: Array) -> Array:
    model.eval()
    with torch.no_grad():
        outputs = model(torch.tensor(x)).numpy()
    model.train()
    return outputs


def statistics(model: nn.Module) -> dict[str, torch.Tensor]:
    """BatchNorm's running means and variances."""
    return {name: buffer for name, buffer in model.named_buffers() if ".running_" in name}


def to_torch_layout(array: Array, dtype: torch.dtype) -> torch.Tensor:
    """A copy of a weight, gradient or moment. PyTorch keeps matrices as (outputs, inputs)."""
    return torch.tensor(array.T, dtype=dtype).contiguous()


def from_torch_layout(tensor: torch.Tensor) -> Array:
    return tensor.detach().numpy().T.copy()
