"""An nn.Sequential CNN that spells out Keras' padding and defaults."""

import torch
from torch import nn


def build():
    net = nn.Sequential(
        nn.ZeroPad2d((0, 1, 0, 1)),
        nn.Conv2d(3, 6, 3, stride=2, bias=False),
        nn.BatchNorm2d(6, eps=1e-3, momentum=0.01),
        nn.LeakyReLU(0.3),
        nn.ZeroPad2d((1, 2, 1, 2)),
        nn.Conv2d(6, 10, 4),
        nn.ReLU(),
        nn.MaxPool2d(3, stride=2, ceil_mode=True),
        nn.Flatten(),
        nn.Linear(160, 4),
    )
    return net, torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9), nn.CrossEntropyLoss()


def inputs(rng):
    return rng.normal(size=(8, 3, 16, 16)).astype("float32")
