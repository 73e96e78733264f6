"""Cross-attention with narrower keys, which moves time first inside the module."""

import torch
from torch import nn


class CrossAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory_proj = nn.Linear(10, 8)
        self.attn = nn.MultiheadAttention(12, 2, kdim=8, vdim=8)
        self.norm = nn.LayerNorm(12)
        self.out = nn.Linear(12, 3)

    def forward(self, queries, memory):
        memory = torch.tanh(self.memory_proj(memory)).transpose(0, 1)
        attended, _ = self.attn(queries.transpose(0, 1), memory, memory, need_weights=False)
        return self.out(self.norm(queries + attended.transpose(0, 1)))


def build():
    return CrossAttention()


def inputs(rng):
    return rng.normal(size=(5, 4, 12)).astype("float32"), rng.normal(size=(5, 7, 10)).astype(
        "float32"
    )
