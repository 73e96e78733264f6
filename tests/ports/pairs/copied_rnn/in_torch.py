"""A GRU and an LSTM that convert the Keras file's seeded weights by hand."""

import numpy as np
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 6, batch_first=True)
        self.lstm = nn.LSTM(6, 5, batch_first=True)
        self.fc = nn.Linear(5, 2)

    def forward(self, x):
        x, _ = self.gru(x)
        x, _ = self.lstm(x)
        return self.fc(x[:, -1])


def reorder_gates(array):
    update, reset, new = np.split(array, 3, axis=-1)
    return np.concatenate([reset, update, new], axis=-1)


def build():
    rng = np.random.default_rng(1)
    gru = [reorder_gates(rng.normal(0, 0.4, shape)) for shape in [(4, 18), (6, 18), (2, 18)]]
    lstm = [rng.normal(0, 0.4, shape) for shape in [(6, 20), (5, 20), (20,)]]
    state = {
        "gru.weight_ih_l0": gru[0].T,
        "gru.weight_hh_l0": gru[1].T,
        "gru.bias_ih_l0": gru[2][0],
        "gru.bias_hh_l0": gru[2][1],
        "lstm.weight_ih_l0": lstm[0].T,
        "lstm.weight_hh_l0": lstm[1].T,
        "lstm.bias_ih_l0": lstm[2],
        "lstm.bias_hh_l0": np.zeros(20),
        "fc.weight": rng.normal(0, 0.4, (5, 2)).T,
        "fc.bias": rng.normal(0, 0.4, 2),
    }
    net = Net()
    net.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    return net


def inputs(rng):
    return rng.normal(size=(5, 7, 4)).astype("float32")
