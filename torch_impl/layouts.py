"""Where each of Lockstep's tensors lies in the parameters of PyTorch's layers."""

from collections.abc import Callable, Iterable, Mapping

import torch
from torch import nn

from lockstep_spec import Array, Tensors
from torch_impl import stacked
from torch_impl.layers import Residual
from torch_impl.network import named_layers

Layout = Callable[[Array], Tensors]  # from a parameter to views of it, by Lockstep's names

RECURRENT_WEIGHTS: dict[str, Layout] = {
    "weight_ih_l0": lambda w: {"input_weight": w.T},
    "weight_hh_l0": lambda w: {"recurrent_weight": w.T},
}
# A parameter that is not listed here has Lockstep's name and layout already.
LAYOUTS: dict[type[nn.Module], dict[str, Layout]] = {
    nn.Linear: {"weight": lambda w: {"weight": w.T}},  # from (outputs, inputs)
    # From (outputs, inputs, height, width).
    nn.Conv2d: {"weight": lambda w: {"weight": w.transpose(2, 3, 1, 0)}},
    nn.LSTM: {
        **RECURRENT_WEIGHTS,
        "bias_ih_l0": lambda b: {"bias": b},
        "bias_hh_l0": lambda b: {"bias": b},
    },
    nn.GRU: {
        **RECURRENT_WEIGHTS,
        "bias_ih_l0": lambda b: {"input_bias": b},
        "bias_hh_l0": lambda b: {"recurrent_bias": b},
    },
    nn.MultiheadAttention: {
        "in_proj_weight": lambda w: dict(
            zip(("query", "key", "value"), w.reshape(3, -1, w.shape[1]).swapaxes(1, 2), strict=True)
        ),
        "out_proj.weight": lambda w: {"output": w.T},
    },
    # From (seeds, 1, width).
    stacked.Linear: {"bias": lambda b: {"bias": b[:, 0]}},
    stacked.LayerNorm: {
        "weight": lambda w: {"weight": w[:, 0]},
        "bias": lambda b: {"bias": b[:, 0]},
    },
}


class ModelTensors:
    """A model's trained parameters and running statistics, each named "LAYER.PYTORCH_NAME"."""

    def __init__(self, model: nn.Module, statistics: Iterable[str]) -> None:
        self.layers = dict(named_layers(model))
        own = {
            name: layer for name, layer in self.layers.items() if not isinstance(layer, Residual)
        }
        self.weights = {
            name: weight
            for prefix, layer in own.items()
            for name, weight in layer.named_parameters(prefix)
            if weight.requires_grad
        }
        buffers = {n: b for prefix, layer in own.items() for n, b in layer.named_buffers(prefix)}
        self.statistics = {name: buffers[name] for name in statistics}

    def as_arrays(self, tensors: Mapping[str, torch.Tensor]) -> Tensors:
        """Return NumPy views of weights, gradients or moments, with Lockstep's names and layouts.

        Those on a GPU are copied. Where two parameters stand for one tensor, as an LSTM's two
        biases can, it is their sum.
        """
        arrays: Tensors = {}
        for name, tensor in tensors.items():
            layer, _, parameter = name.partition(".")
            for part, view in self._split(layer, parameter, tensor.numpy(force=True)).items():
                key = f"{layer}.{part}"
                arrays[key] = arrays[key] + view if key in arrays else view
        return arrays

    def arrays(self) -> Tensors:
        """Return the weights and the statistics together, as `as_arrays` gives them."""
        return self.as_arrays({**self.weights, **self.statistics})

    def holding(self, names: list[str]) -> list[torch.Tensor]:
        """Return the parameters that hold these tensors of Lockstep's."""
        weights = self.weights.items()
        return [w for name, w in weights if self.as_arrays({name: w}).keys() <= set(names)]

    def _split(self, layer: str, parameter: str, array: Array) -> Tensors:
        for layer_type, layouts in LAYOUTS.items():
            if isinstance(self.layers[layer], layer_type) and parameter in layouts:
                return layouts[parameter](array)
        return {parameter: array}
