"""Two embedded categories beside numeric columns, with decay on two matrices."""

import torch
from torch import nn
from torch.nn import functional as F


class Sales(nn.Module):
    def __init__(self):
        super().__init__()
        self.embeddings = nn.ModuleDict({"shop": nn.Embedding(11, 4), "day": nn.Embedding(7, 4)})
        self.fc1 = nn.Linear(13, 16)
        self.fc2 = nn.Linear(16, 1)

    def forward(self, numbers, shop, day):
        x = torch.cat([numbers, self.embeddings["shop"](shop), self.embeddings["day"](day)], 1)
        return self.fc2(F.relu(self.fc1(x)))


def build():
    net = Sales()
    matrices = [net.fc1.weight, net.fc2.weight]
    biases = [net.fc1.bias, net.fc2.bias]
    groups = [
        {"params": matrices, "weight_decay": 0.02},
        {"params": biases},
        {"params": net.embeddings.parameters()},
    ]
    return net, torch.optim.SGD(groups, lr=0.03), nn.MSELoss()


def inputs(rng):
    numbers = rng.normal(size=(16, 5)).astype("float32")
    return numbers, rng.integers(0, 11, size=16), rng.integers(0, 7, size=16)
