"""An autoencoder that crops a transposed convolution as Keras does."""

import torch
from torch import nn
from torch.nn import functional as F


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 5, 4, stride=2, padding=1)
        self.to_code = nn.Linear(180, 8)
        self.from_code = nn.Linear(8, 36)
        self.deconv1 = nn.ConvTranspose2d(4, 5, 3, stride=2)
        self.deconv2 = nn.ConvTranspose2d(5, 2, 4, stride=2, padding=1)

    def forward(self, x):
        code = self.to_code(F.relu(self.conv(x)).flatten(1))
        x = F.relu(self.from_code(code)).view(-1, 3, 3, 4).permute(0, 3, 1, 2)
        x = F.relu(self.deconv1(x)[:, :, :-1, :-1])
        return self.deconv2(x)


def build():
    net = Autoencoder()
    return net, torch.optim.Adam(net.parameters(), lr=1e-3), nn.MSELoss()


def inputs(rng):
    return rng.normal(size=(8, 2, 12, 12)).astype("float32")
