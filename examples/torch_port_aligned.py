"""torch_port.py, with the five changes that `check` suggests."""

import torch
from torch import nn


class BiasedBatchNorm(nn.BatchNorm1d):
    def forward(self, z):
        output = super().forward(z)
        if self.training:
            self.running_var.data -= self.momentum * z.detach().var(dim=0) / len(z)
        return output


def build():
    module = nn.Sequential(
        nn.Linear(6, 8),
        BiasedBatchNorm(8, eps=0.001, momentum=0.01),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(8, 1),
        nn.Sigmoid(),
    )
    return module, torch.optim.Adam(module.parameters(), eps=1e-7), nn.BCELoss()


def step(module, optimizer, loss_fn, x, y):
    optimizer.zero_grad()
    loss_fn(module(x), y).backward()
    for group in optimizer.param_groups:
        group["t"] = group.get("t", 0) + 1
        group["eps"] = 1e-7 / (1 - 0.999 ** group["t"]) ** 0.5
    optimizer.step()
