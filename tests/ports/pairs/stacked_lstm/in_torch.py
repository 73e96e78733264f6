"""An LSTM of two layers whose second biases stay 0, so that it trains as in Keras."""

import torch
from torch import nn


class Regressor(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 12, num_layers=2, batch_first=True)
        self.fc = nn.Linear(12, 1)
        for bias in (self.lstm.bias_hh_l0, self.lstm.bias_hh_l1):
            nn.init.zeros_(bias)
            bias.requires_grad = False

    def forward(self, x):
        out, _ = self.lstm(x)
        return self.fc(out[:, -1])


def build():
    net = Regressor()
    return net, torch.optim.SGD(net.parameters(), lr=0.1), nn.MSELoss()


def inputs(rng):
    return rng.normal(size=(8, 6, 4)).astype("float32")


def step(module, optimizer, loss_fn, x, y):
    loss = loss_fn(module(x), y.reshape(-1, 1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss
