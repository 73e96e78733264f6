"""Put your own model in build(), and check this file: alone, or beside the model that it ports."""

import torch
from torch import nn


def build() -> tuple:
    """Return a new module each time. With an optimizer and a loss, training is checked too."""
    module = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 3))
    return module, torch.optim.SGD(module.parameters(), lr=0.1), nn.CrossEntropyLoss()


def step(
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    loss_fn: nn.Module,
    x: torch.Tensor,
    y: torch.Tensor,
) -> None:
    """Optional: your own loop's body. y is (rows, outputs), and one-hot for several classes."""
    optimizer.zero_grad()
    loss_fn(module(x), y).backward()
    optimizer.step()
