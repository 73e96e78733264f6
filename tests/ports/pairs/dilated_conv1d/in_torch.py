"""Causal, dilated 1-D convolutions in a ModuleList, trained by RMSprop."""

import torch
from torch import nn
from torch.nn import functional as F


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv1d(width, 8, 3, dilation=rate) for width, rate in [(3, 1), (8, 2), (8, 4)]
        )
        self.out = nn.Linear(8, 2)

    def forward(self, x):
        for conv in self.convs:
            x = F.elu(conv(F.pad(x, (2 * conv.dilation[0], 0))))
        return self.out(x.amax(dim=2))


def build():
    net = Forecaster()
    optimizer = torch.optim.RMSprop(net.parameters(), lr=1e-3, alpha=0.9, eps=1e-7)
    return net, optimizer, nn.HuberLoss()


def inputs(rng):
    return rng.normal(size=(8, 3, 16)).astype("float32")
