"""Layers with separate weights for each seed of a stack. Their inputs are (seeds, rows, width).

`torch.vmap` over the built-in layers would need no extra code, but takes twice as long.
"""

import torch
from torch import nn
from torch.nn import functional

from lockstep_spec import layers as specs
from torch_impl.network import Builders


class Linear(nn.Module):
    def __init__(self, seeds: int, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(seeds, inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(seeds, 1, outputs)) if bias else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.bmm(self.weight) if self.bias is None else self.bias.baddbmm(x, self.weight)


class LayerNorm(nn.Module):
    def __init__(self, seeds: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(seeds, 1, width))
        self.bias = nn.Parameter(torch.zeros(seeds, 1, width))

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(z, z.shape[-1:]) * self.weight + self.bias


class BatchNorm(LayerNorm):
    """Batch normalization that treats the seeds as extra columns, each normalized separately."""

    def __init__(self, seeds: int, width: int) -> None:
        super().__init__(seeds, width)
        self.running_mean = nn.Buffer(torch.zeros(seeds, width))
        self.running_var = nn.Buffer(torch.ones(seeds, width))

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        seeds, rows, width = z.shape
        columns = z.transpose(0, 1).reshape(rows, seeds * width)
        mean, variance = self.running_mean.view(-1), self.running_var.view(-1)
        normalized = functional.batch_norm(columns, mean, variance, training=True)
        return normalized.view(rows, seeds, width).transpose(0, 1) * self.weight + self.bias


def builders(seeds: int) -> Builders:
    """Return the builders of the layers that have weights. The others work on a stack as it is."""
    return {
        specs.Dense: lambda node: Linear(
            seeds, node.input.features, node.spec.units, node.has_bias
        ),
        specs.LayerNorm: lambda node: LayerNorm(seeds, node.input.features),
        specs.BatchNorm: lambda node: BatchNorm(seeds, node.input.features),
    }
