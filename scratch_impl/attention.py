"""Multi-head self-attention, the layer that makes a transformer."""

import math

import numpy as np

from lockstep_spec import Array
from scratch_impl.base import Layer


class Attention(Layer):
    """Replaces each token's vector with a weighted mean over the tokens of its text.

    Each head computes softmax(Q K^T / sqrt(depth)) V from its own columns of the queries Q = x W_q,
    the keys K and the values V. The heads' results, side by side, are multiplied by W_o.
    """

    def forward(self, x: Array) -> Array:
        W = self.weights
        self.x = x  # (tokens, width)
        self.q, self.k, self.v = (self.split_heads(x @ W[n]) for n in ("query", "key", "value"))
        self.scale = 1 / math.sqrt(self.q.shape[-1])
        scores = (self.scale * self.q) @ self.k.mT  # (rows, heads, queries, keys)
        is_token = self.context.texts.is_token[:, None, None, :]
        self.attention = softmax(np.where(is_token, scores, -np.inf))  # padding gets a weight of 0
        self.mixed = self.join_heads(self.attention @ self.v)  # (tokens, width)
        return self.mixed @ W["output"]

    def backward(self, d_output: Array) -> Array:
        W, attention = self.weights, self.attention
        self.gradients["output"] = self.mixed.T @ d_output
        d_mixed = self.split_heads(d_output @ W["output"].T)
        d_v = attention.mT @ d_mixed
        d_attention = d_mixed @ self.v.mT
        # Raising one score raises its own weight, and lowers all those of its row in proportion.
        d_scores = attention * (d_attention - np.vecdot(d_attention, attention)[..., None])
        d_q = self.scale * (d_scores @ self.k)
        d_k = self.scale * (d_scores.mT @ self.q)

        d_x = np.zeros_like(self.x)  # x is used three times, so three derivatives add up
        for name, d_heads in {"query": d_q, "key": d_k, "value": d_v}.items():
            d_projection = self.join_heads(d_heads)
            self.gradients[name] = self.x.T @ d_projection
            d_x += d_projection @ W[name].T
        return d_x

    def split_heads(self, x: Array) -> Array:
        """Turn (tokens, heads * depth) into (rows, heads, length, depth), with 0 as padding."""
        return self.context.texts.pad(x.reshape(len(x), self.spec.heads, -1)).swapaxes(1, 2)

    def join_heads(self, heads: Array) -> Array:
        """Undo `split_heads`."""
        return self.context.texts.pack(heads.swapaxes(1, 2)).reshape(self.x.shape)


def softmax(scores: Array) -> Array:
    """Return e^score / sum(e^score) along the last axis."""
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))  # so that none can overflow
    return powers / powers.sum(axis=-1, keepdims=True)
