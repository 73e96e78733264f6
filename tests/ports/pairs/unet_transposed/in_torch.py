"""A U-Net with a transposed convolution that concatenates its skip last."""

import torch
from torch import nn


def block(width_in, width):
    return nn.Sequential(
        nn.Conv2d(width_in, width, 3, padding=1, bias=False),
        nn.GroupNorm(2, width, eps=1e-3),
        nn.SiLU(),
    )


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = block(3, 4)
        self.middle = nn.Sequential(nn.AvgPool2d(2), block(4, 8), nn.ConvTranspose2d(8, 4, 2, 2))
        self.decode = block(8, 4)
        self.out = nn.Conv2d(4, 1, 1)

    def forward(self, x):
        skip = self.encode(x)
        return self.out(self.decode(torch.cat([self.middle(skip), skip], dim=1)))


def build():
    net = UNet()
    return net, torch.optim.SGD(net.parameters(), lr=0.1), nn.BCEWithLogitsLoss()


def inputs(rng):
    return rng.normal(size=(4, 3, 12, 12)).astype("float32")
