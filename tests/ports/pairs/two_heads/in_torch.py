"""A frozen embedding and a trunk that feeds two heads, computed in reverse order."""

import torch
from torch import nn
from torch.nn import functional as F


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(15, 4)
        self.items.weight.requires_grad_(False)
        self.fc = nn.Linear(18, 14, bias=False)
        self.bn = nn.BatchNorm1d(14, eps=1e-3, momentum=0.01)
        self.sigma = nn.Linear(14, 2)
        self.mu = nn.Linear(14, 2)

    def forward(self, numbers, items):
        x = torch.cat([self.items(items).flatten(1), numbers], dim=1)
        x = F.leaky_relu(self.bn(self.fc(x)), 0.2)
        sigma = F.softplus(self.sigma(x))
        return self.mu(x), sigma


def build():
    return TwoHeads()


def inputs(rng):
    return rng.normal(size=(10, 6)).astype("float32"), rng.integers(0, 15, size=(10, 3))
