"""Build the `torch.nn.Sequential` model, and view its weights in Lockstep's layout."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatch

import torch
from torch import nn

from lockstep_spec import Array, Network, Tensors
from torch_impl import stacked
from torch_impl.activations import ACTIVATIONS
from torch_impl.layers import NORMS, Dropout


def build_network(network: Network, dtype: torch.dtype, stack: tuple[int, ...]) -> nn.Sequential:
    """Return the model. `stack` is `(seeds,)` to train several seeds at once, or else `()`."""
    linear: Callable[..., nn.Module] = stacked.Linear if stack else nn.Linear
    norms: Mapping[str, Callable[..., nn.Module]] = stacked.NORMS if stack else NORMS
    model = nn.Sequential()
    for layer in network.layers:
        dense = linear(*stack, layer.inputs, layer.outputs, bias=layer.has_bias)
        model.add_module(f"dense{layer.number}", dense)
        if layer.norm != "none":
            model.add_module(f"norm{layer.number}", norms[layer.norm](*stack, layer.outputs))
        if layer.activation:
            model.add_module(f"activation{layer.number}", ACTIVATIONS[layer.activation]())
        if layer.dropout:
            model.add_module(f"dropout{layer.number}", Dropout())
    return model.to(dtype)


def predict(model: nn.Module, x: Array) -> Array:
    """Return the model's outputs in evaluation mode, and switch back to training mode."""
    model.eval()
    with torch.no_grad():
        outputs = model(torch.tensor(x)).numpy()
    model.train()
    return outputs


def running_statistics(model: nn.Module) -> dict[str, torch.Tensor]:
    """Return BatchNorm's running means and variances, by name."""
    return {name: buffer for name, buffer in model.named_buffers() if ".running_" in name}


def as_arrays(tensors: Mapping[str, torch.Tensor]) -> Tensors:
    """Return NumPy arrays in Lockstep's layout that share their memory with the tensors."""
    return {name: _to_layout(name, tensor.detach().numpy()) for name, tensor in tensors.items()}


def _to_layout(name: str, array: Array) -> Array:
    if fnmatch(name, "dense*.weight"):
        return array.T if array.ndim == 2 else array  # `nn.Linear` has (outputs, inputs)
    return array[:, 0] if array.ndim == 3 else array  # a stack has (seeds, 1, width)
