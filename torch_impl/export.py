"""A trained network as the state dict of a plain `nn.Sequential`, which loads without Lockstep."""

import torch
from torch import nn

from lockstep_spec import Spec, Tensors
from torch_impl.activations import ACTIVATIONS
from torch_impl.network import as_arrays, statistics

NORMS = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm}
ENDINGS = {"binary_crossentropy": nn.Sigmoid(), "crossentropy": nn.Softmax(dim=1)}


def save(file: str, spec: Spec, weights: Tensors, norm_eps: float, leak: float) -> list[str]:
    """It ends in probabilities, or in values. Gives each layer as one would write it."""
    model = nn.Sequential()
    for number, inputs, outputs, norm, activation, _ in spec.network.layers:
        dense = f"dense{number}"
        model.add_module(dense, nn.Linear(inputs, outputs, bias=f"{dense}.bias" in weights))
        if norm != "none":
            model.add_module(f"norm{number}", NORMS[norm](outputs, eps=norm_eps))
        if activation:
            layer = nn.LeakyReLU(leak) if activation == "leaky_relu" else ACTIVATIONS[activation]()
            model.add_module(f"activation{number}", layer)
    if spec.network.loss in ENDINGS:
        model.add_module("probabilities", ENDINGS[spec.network.loss])
    model.to(getattr(torch, spec.precision))
    for name, array in as_arrays(dict(model.named_parameters()) | statistics(model)).items():
        array[...] = weights[name]
    torch.save(nn.Sequential(*model).state_dict(), file)  # its layers go by number
    return [f"nn.{layer!r}" for layer in model]
