"""One tower shared by two inputs, with a loss that clips probabilities as Keras does."""

import numpy as np
import torch
from torch import nn


def tower():
    return nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 8, bias=False))


class Siamese(nn.Module):
    def __init__(self):
        super().__init__()
        self.tower = tower()

    def forward(self, left, right):
        gap = self.tower(left) - self.tower(right)
        return torch.exp(-0.1 - gap.pow(2).sum(1, keepdim=True))


class ClippedBCELoss(nn.BCELoss):
    def forward(self, probability, target):
        return super().forward(probability.clamp(1e-7, 1 - 1e-7), target)


def build():
    net = Siamese()
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-3, weight_decay=0.05)
    return net, optimizer, ClippedBCELoss()


def inputs(rng):
    # Near and far pairs, so that some probabilities fall below the loss's floor.
    left = rng.normal(size=(12, 6))
    right = left + np.geomspace(0.1, 60, 12)[:, None] * rng.normal(size=(12, 6))
    return left.astype("float32"), right.astype("float32")
