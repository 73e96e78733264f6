"""One post-norm transformer block around nn.MultiheadAttention."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attn = nn.MultiheadAttention(16, 4, batch_first=True)
        self.norm1 = nn.LayerNorm(16, eps=1e-3)
        self.mlp = nn.Sequential(nn.Linear(16, 24), nn.GELU(), nn.Linear(24, 16))
        self.norm2 = nn.LayerNorm(16, eps=1e-3)
        self.head = nn.Linear(16, 2)

    def forward(self, x):
        x = self.norm1(x + self.attn(x, x, x)[0])
        x = self.norm2(x + self.mlp(x))
        return self.head(x.mean(1))


def build():
    net = Block()
    return net, torch.optim.SGD(net.parameters(), lr=0.02), nn.L1Loss()


def inputs(rng):
    return rng.normal(size=(5, 6, 16)).astype("float32")
