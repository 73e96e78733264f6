"""A GRU classifier whose training step clips the gradients."""

import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(5, 12, batch_first=True)
        self.head = nn.Sequential(nn.Linear(12, 10), nn.Tanh(), nn.Linear(10, 3))

    def forward(self, x):
        _, hidden = self.gru(x, x.new_zeros(1, len(x), 12))
        return self.head(hidden.squeeze(0))


def build():
    net = Classifier()
    return net, torch.optim.SGD(net.parameters(), lr=0.1), nn.CrossEntropyLoss()


def inputs(rng):
    return rng.normal(size=(6, 8, 5)).astype("float32")


def step(module, optimizer, loss_fn, x, y):
    optimizer.zero_grad()
    loss = loss_fn(module(x), y)
    loss.backward()
    nn.utils.clip_grad_norm_(module.parameters(), 0.1)
    optimizer.step()
    return loss
