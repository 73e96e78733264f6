"""PyTorch's layers. Only dropout is changed."""

import torch
from torch import nn


class Dropout(nn.Module):
    """Dropout that multiplies by a given mask, where `nn.Dropout` would draw a random one."""

    mask: torch.Tensor

    def forward(self, a: torch.Tensor) -> torch.Tensor:
        return a * self.mask if self.training else a


NORMS: dict[str, type[nn.Module]] = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm}
