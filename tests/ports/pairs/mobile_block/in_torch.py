"""Depthwise, separable and grouped convolutions, with a gate of linear layers."""

from torch import nn
from torch.nn import functional as F


class SqueezeExcite(nn.Module):
    def __init__(self, channels, hidden):
        super().__init__()
        self.fc1 = nn.Linear(channels, hidden)
        self.fc2 = nn.Linear(hidden, channels)

    def forward(self, x):
        gate = self.fc2(self.fc1(x.mean((2, 3))).relu())
        return x * F.hardsigmoid(gate)[:, :, None, None]


class Mobile(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 1)
        self.dw = nn.Conv2d(8, 16, 3, padding=1, groups=8)
        self.se = SqueezeExcite(16, 4)
        self.sep = nn.Sequential(nn.Conv2d(16, 16, 3, groups=16, bias=False), nn.Conv2d(16, 12, 1))
        self.group = nn.Conv2d(12, 6, 3, groups=2)
        self.fc = nn.Linear(6, 4)

    def forward(self, x):
        x = F.hardswish(self.stem(x))
        x = self.se(F.relu6(self.dw(x)))
        x = F.relu(self.group(F.silu(self.sep(x))))
        return self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))


def build():
    return Mobile()


def inputs(rng):
    return rng.normal(size=(4, 3, 10, 10)).astype("float32")
