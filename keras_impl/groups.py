"""Split a batch of texts into groups of a similar length, so that little padding is computed."""

import numpy as np

from lockstep_spec import Array
from lockstep_spec.shapes import PADDING

# One more group costs about as much time as this many tokens, so a split must save at least these.
MIN_SAVED_TOKENS = 256
# TensorFlow's float32 kernels generate code for each new shape. So that few shapes occur, a group's
# rows and length are multiples of this, as far as the batch allows.
MULTIPLES = {"float64": 1, "float32": 4}


def group_by_length(tokens: Array, precision: str) -> list[tuple[Array, int]]:
    """Return the row indices of each group, and a length that holds its longest text."""
    multiple, lengths = MULTIPLES[precision], (tokens != PADDING).sum(axis=1)
    lengths = np.minimum(lengths + -lengths % multiple, tokens.shape[1])

    def split(rows: Array) -> list[tuple[Array, int]]:
        longest = lengths[rows[-1]]
        cuts = np.arange(multiple, len(rows), multiple)
        # The padding that goes if the rows before a cut become a group of their own.
        saved = cuts * (longest - lengths[rows[cuts - 1]])
        if saved.max(initial=0) < MIN_SAVED_TOKENS:
            return [(rows, int(longest))]
        cut = cuts[saved.argmax()]
        return split(rows[:cut]) + split(rows[cut:])

    return split(np.argsort(lengths, kind="stable")) if len(tokens) else []
