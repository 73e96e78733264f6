"""Split a batch of texts into groups of a similar length, so that little padding is computed."""

import numpy as np

from lockstep_spec import Array
from lockstep_spec.shapes import PADDING

# One more group costs about as much time as this many tokens, so a split must save at least these.
MIN_SAVED_TOKENS = 256


def group_by_length(tokens: Array) -> list[tuple[Array, int]]:
    """Return the row indices of each group, and the length of its longest text."""
    lengths = (tokens != PADDING).sum(axis=1)

    def split(rows: Array) -> list[tuple[Array, int]]:
        longest = lengths[rows[-1]]
        # The padding that goes if a row, and all the shorter ones, are cut to its length.
        saved = np.arange(1, len(rows) + 1) * (longest - lengths[rows])
        if saved.max() < MIN_SAVED_TOKENS:
            return [(rows, int(longest))]
        cut = saved.argmax() + 1
        return split(rows[:cut]) + split(rows[cut:])

    return split(np.argsort(lengths, kind="stable")) if len(tokens) else []
