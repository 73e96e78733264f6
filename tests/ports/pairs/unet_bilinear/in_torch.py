"""A U-Net of two levels that upsamples once by a module and once by a function."""

import torch
from torch import nn
from torch.nn import functional as F


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.enc1 = nn.Conv2d(3, 5, 3, padding=1)
        self.enc2 = nn.Conv2d(5, 6, 3, padding=1)
        self.center = nn.Conv2d(6, 6, 3, padding=1)
        self.dec2 = nn.Conv2d(12, 5, 3, padding=1)
        self.dec1 = nn.Conv2d(10, 5, 3, padding=1)
        self.final = nn.Conv2d(5, 1, 1)
        self.pool = nn.MaxPool2d(2)
        self.up = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=False)

    def forward(self, x):
        e1 = F.relu(self.enc1(x))
        e2 = F.relu(self.enc2(self.pool(e1)))
        x = F.relu(self.center(self.pool(e2)))
        x = F.relu(self.dec2(torch.cat([self.up(x), e2], 1)))
        x = F.interpolate(x, size=e1.shape[2:], mode="bilinear")
        x = F.relu(self.dec1(torch.cat([x, e1], 1)))
        return torch.sigmoid(self.final(x))


def build():
    return UNet()


def inputs(rng):
    return rng.normal(size=(4, 3, 16, 16)).astype("float32")
