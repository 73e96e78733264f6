"""From tokens to a sequence of vectors, and from a sequence to one vector for each text.

A batch of sequences is a matrix, (tokens, width), without the padding: see `texts.py`.
"""

import numpy as np

from lockstep_spec import Array
from scratch_impl.base import NOT_NEEDED, Layer


class Embedding(Layer):
    """Looks up each token's row of the weight, which is (vocabulary, width)."""

    def forward(self, tokens: Array) -> Array:
        self.tokens = self.context.texts.pack(tokens)  # (tokens,)
        return self.weights["weight"][self.tokens]

    def backward(self, d_output: Array) -> Array:
        self.gradients["weight"] = lookup_gradient(self.weights["weight"], self.tokens, d_output)
        return NOT_NEEDED  # tokens are whole numbers, so they have no derivative


class Positions(Layer):
    """Adds the row of the weight, (length, width), that belongs to each token's position."""

    def forward(self, x: Array) -> Array:
        return x + self.weights["weight"][self.context.texts.positions]

    def backward(self, d_output: Array) -> Array:
        positions = self.context.texts.positions
        self.gradients["weight"] = lookup_gradient(self.weights["weight"], positions, d_output)
        return d_output


def lookup_gradient(table: Array, indices: Array, d_rows: Array) -> Array:
    """Return the gradient of a table, given the derivative for `table[indices]`."""
    d_table = np.zeros_like(table)
    # A row that was looked up twice gets both shares. `d_table[indices] += d_rows` would lose one.
    np.add.at(d_table, indices, d_rows)
    return d_table


class Mean(Layer):
    """Takes the mean of each text's vectors. It divides by the text's own length."""

    def forward(self, x: Array) -> Array:
        texts = self.context.texts
        self.lengths = texts.lengths[:, None].astype(x.dtype)  # (rows, 1)
        return texts.pad(x).sum(axis=1) / self.lengths  # (rows, width)

    def backward(self, d_output: Array) -> Array:
        return (d_output / self.lengths)[self.context.texts.rows]  # each token gets its text's


class Last(Layer):
    """Takes the vector of each text's last token."""

    def forward(self, x: Array) -> Array:
        texts = self.context.texts
        return texts.pad(x)[np.arange(texts.count), texts.lengths - 1]  # (rows, width)

    def backward(self, d_output: Array) -> Array:
        texts = self.context.texts
        is_last = texts.positions == texts.lengths[texts.rows] - 1  # (tokens,)
        return d_output[texts.rows] * is_last[:, None]
