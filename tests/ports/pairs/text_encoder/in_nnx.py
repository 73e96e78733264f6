"""A transformer encoder whose two blocks are stacked and scanned."""

import numpy as np
import optax
from flax import nnx


class Block(nnx.Module):
    def __init__(self, rngs):
        self.attention = nnx.MultiHeadAttention(2, 12, decode=False, rngs=rngs)
        self.norm_a = nnx.LayerNorm(12, epsilon=1e-5, rngs=rngs)
        self.widen = nnx.Linear(12, 20, rngs=rngs)
        self.narrow = nnx.Linear(20, 12, rngs=rngs)
        self.norm_b = nnx.LayerNorm(12, epsilon=1e-5, rngs=rngs)

    def __call__(self, x, visible):
        x = self.norm_a(x + self.attention(x, mask=visible))
        return self.norm_b(x + self.narrow(nnx.relu(self.widen(x))))


class Encoder(nnx.Module):
    def __init__(self, rngs):
        self.words = nnx.Embed(30, 12, rngs=rngs)
        self.blocks = nnx.vmap(Block)(rngs.fork(split=2))
        self.logits = nnx.Linear(12, 3, rngs=rngs)

    def __call__(self, tokens, mask):
        visible = mask[:, None, None, :] == 1

        @nnx.scan(in_axes=(nnx.Carry, 0), out_axes=nnx.Carry)
        def through_blocks(x, block):
            return block(x, visible)

        return self.logits(through_blocks(self.words(tokens), self.blocks)[:, 0])


def build():
    tx = optax.adamw(1e-3, weight_decay=0.004)
    return Encoder(nnx.Rngs(0)), tx, optax.softmax_cross_entropy


def inputs(rng):
    mask = (np.arange(8) < rng.integers(3, 8, size=(6, 1))).astype("int64")
    return rng.integers(1, 30, size=(6, 8)) * mask, mask
