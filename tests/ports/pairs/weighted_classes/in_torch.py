"""A dense classifier whose weighted NLLLoss is divided by the number of rows."""

import torch
from torch import nn


def build():
    net = nn.Sequential(
        nn.Linear(9, 16),
        nn.SELU(),
        nn.Dropout(0.2),
        nn.Linear(16, 16),
        nn.Tanh(),
        nn.Linear(16, 3),
        nn.LogSoftmax(dim=1),
    )
    loss_fn = nn.NLLLoss(weight=torch.tensor([0.5, 1.0, 4.0]), reduction="sum")
    return net, torch.optim.SGD(net.parameters(), lr=0.02), loss_fn


def inputs(rng):
    return rng.normal(size=(12, 9)).astype("float32")


def step(module, optimizer, loss_fn, x, y):
    module.train()
    optimizer.zero_grad()
    loss = loss_fn(module(x), y) / len(x)
    loss.backward()
    optimizer.step()
    return loss
