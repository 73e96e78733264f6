"""Export a trained network as the state dict of an `nn.Sequential`, to load without Lockstep."""

import torch
from torch import nn

from lockstep_spec import Spec, Tensors
from torch_impl.activations import ACTIVATIONS
from torch_impl.network import as_arrays, running_statistics

NORMS = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm}
OUTPUT_ACTIVATIONS = {"binary_crossentropy": nn.Sigmoid(), "crossentropy": nn.Softmax(dim=1)}


def save(file: str, spec: Spec, weights: Tensors, norm_eps: float, leak: float) -> list[str]:
    """Save the network's state dict to a file, and return the code that creates each layer.

    The saved model outputs probabilities for classification, and values for regression.
    """
    model = nn.Sequential()
    for number, inputs, outputs, norm, activation, _ in spec.network.layers:
        dense = f"dense{number}"
        model.add_module(dense, nn.Linear(inputs, outputs, bias=f"{dense}.bias" in weights))
        if norm != "none":
            model.add_module(f"norm{number}", NORMS[norm](outputs, eps=norm_eps))
        if activation:
            layer = nn.LeakyReLU(leak) if activation == "leaky_relu" else ACTIVATIONS[activation]()
            model.add_module(f"activation{number}", layer)
    if spec.network.loss in OUTPUT_ACTIVATIONS:
        model.add_module("probabilities", OUTPUT_ACTIVATIONS[spec.network.loss])
    model.to(getattr(torch, spec.precision))
    tensors = dict(model.named_parameters()) | running_statistics(model)
    for name, array in as_arrays(tensors).items():
        array[...] = weights[name]
    torch.save(nn.Sequential(*model).state_dict(), file)  # keyed by position, not by name
    return [f"nn.{layer!r}" for layer in model]
