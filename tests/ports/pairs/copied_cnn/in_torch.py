"""A CNN with two branches that converts the Keras file's seeded weights by hand."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 5, 3, bias=False)
        self.bn = nn.BatchNorm2d(5, eps=1e-3, momentum=0.01)
        self.branch1 = nn.Conv2d(5, 2, 1)
        self.branch3 = nn.Conv2d(5, 2, 3, padding=1)
        self.fc1 = nn.Linear(36, 10)
        self.fc2 = nn.Linear(10, 10)
        self.fc3 = nn.Linear(10, 3)

    def forward(self, x):
        x = F.relu(self.bn(self.conv(x)))
        x = torch.cat([self.branch1(x).tanh(), self.branch3(x).tanh()], dim=1)
        x = self.fc1(F.max_pool2d(x, 2).flatten(1)).tanh()
        return self.fc3(self.fc2(x).tanh())


def build():
    rng = np.random.default_rng(0)

    def draw(*shape):
        return rng.normal(0, 0.2, shape)

    state = {
        "conv.weight": draw(3, 3, 3, 5).transpose(3, 2, 0, 1),
        "branch1.weight": draw(1, 1, 5, 2).transpose(3, 2, 0, 1),
        "branch1.bias": draw(2),
        "branch3.weight": draw(3, 3, 5, 2).transpose(3, 2, 0, 1),
        "branch3.bias": draw(2),
        # Keras flattens by row, column and channel, and PyTorch by channel, row and column.
        "fc1.weight": draw(36, 10).reshape(3, 3, 4, 10).transpose(3, 2, 0, 1).reshape(10, 36),
        "fc1.bias": draw(10),
        "fc2.weight": draw(10, 10).T,
        "fc2.bias": draw(10),
        "fc3.weight": draw(10, 3).T,
        "fc3.bias": draw(3),
    }
    norm = rng.uniform(0.3, 1.5, (4, 5))
    state |= {"bn.weight": norm[0], "bn.bias": norm[1]}
    state |= {"bn.running_mean": norm[2], "bn.running_var": norm[3]}
    net = Net()
    net.load_state_dict({name: torch.tensor(value) for name, value in state.items()}, strict=False)
    return net


def inputs(rng):
    return rng.normal(size=(6, 3, 8, 8)).astype("float32")
