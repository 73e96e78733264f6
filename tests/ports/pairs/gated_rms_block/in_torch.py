"""A causal block with RMSNorm, separate projections and a mask in a buffer."""

import torch
from torch import nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1 = nn.RMSNorm(12, eps=1e-6)
        self.wq, self.wk, self.wv, self.wo = (nn.Linear(12, 12, bias=False) for _ in range(4))
        self.norm2 = nn.RMSNorm(12, eps=1e-6)
        self.w_up = nn.Linear(12, 20, bias=False)
        self.w_gate = nn.Linear(12, 20, bias=False)
        self.w_down = nn.Linear(20, 12, bias=False)
        self.register_buffer("future", torch.ones(6, 6, dtype=torch.bool).triu(1))

    def forward(self, x):
        y = self.norm1(x)
        q, k, v = (w(y).view(-1, 6, 3, 4).transpose(1, 2) for w in (self.wq, self.wk, self.wv))
        scores = (q * 4**-0.5) @ k.mT
        scores = scores.masked_fill(self.future, float("-inf"))
        x = x + self.wo((F.softmax(scores, dim=-1) @ v).transpose(1, 2).flatten(2))
        y = self.norm2(x)
        return x + self.w_down(self.w_up(y) * F.silu(self.w_gate(y)))


def build():
    return Block()


def inputs(rng):
    return rng.normal(size=(4, 6, 12)).astype("float32")
