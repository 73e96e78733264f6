"""A batch of texts without its padding, which is often most of it.

The layers hold a batch of sequences as one matrix, (tokens, width), with a row for each real token.
So dense layers, activations and LayerNorm treat it like any other batch, and never see padding.

The first tokens of all the texts come first, then the second tokens, and so on, each time from the
longest text to the shortest. A recurrent layer then reads one slice of rows at each step, and the
texts that have not ended yet are always the first ones.
"""

import numpy as np

from lockstep_spec import Array
from lockstep_spec.shapes import PADDING


class Texts:
    """Where each real token of a batch, (rows, length), stands."""

    def __init__(self, tokens: Array) -> None:
        self.lengths = np.count_nonzero(tokens != PADDING, axis=1)  # (rows,)
        self.count, self.longest = len(tokens), self.lengths.max()
        self.is_token = tokens[:, : self.longest] != PADDING  # (rows, longest)

        longest_first = np.argsort(-self.lengths, kind="stable")
        self.positions, ranks = np.nonzero(self.is_token[longest_first].T)
        self.rows = longest_first[ranks]  # (tokens,) like `positions`: the text of each token

    @property
    def steps(self) -> list[slice]:
        """Return the slice of the matrix that holds the tokens at each position."""
        ends = self.is_token.sum(axis=0).cumsum().tolist()
        return list(map(slice, [0, *ends], ends))

    def pack(self, padded: Array) -> Array:
        """Turn (rows, length, ...) into (tokens, ...), by leaving out the padding."""
        return padded[self.rows, self.positions]

    def pad(self, packed: Array, length: int | None = None) -> Array:
        """Turn (tokens, ...) into (rows, length, ...), filled with zeros up to the longest text."""
        padded = np.zeros((self.count, length or self.longest, *packed.shape[1:]), packed.dtype)
        padded[self.rows, self.positions] = packed
        return padded
