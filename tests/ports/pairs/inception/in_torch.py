"""Four parallel branches, computed in another order than they are concatenated."""

import torch
from torch import nn


def conv_relu(width_in, width, size):
    return nn.Sequential(nn.Conv2d(width_in, width, size, padding="same"), nn.ReLU())


class Inception(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 6, 3)
        self.pool = nn.AvgPool2d(3, stride=1, padding=1, count_include_pad=False)
        self.branch_pool = conv_relu(6, 4, 1)
        self.branch1 = conv_relu(6, 4, 1)
        self.branch3 = nn.Sequential(conv_relu(6, 4, 1), conv_relu(4, 4, 3))
        self.branch5 = nn.Sequential(conv_relu(6, 4, (1, 5)), conv_relu(4, 4, (5, 1)))
        self.fc = nn.Linear(16, 3)

    def forward(self, x):
        x = self.stem(x).relu()
        pooled = self.branch_pool(self.pool(x))
        five, three, one = self.branch5(x), self.branch3(x), self.branch1(x)
        return self.fc(torch.cat([one, three, five, pooled], dim=1).mean((2, 3)))


def build():
    net = Inception()
    # Keras keeps the rate inside its buffer. At a constant decay, a larger momentum equals that.
    optimizer = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9 / 0.98)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.98)
    return net, optimizer, nn.CrossEntropyLoss(), scheduler


def inputs(rng):
    return rng.normal(size=(8, 3, 9, 9)).astype("float32")
