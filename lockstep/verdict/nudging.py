"""Moving weights and inputs by a little more than round-off, to see how much that matters."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lockstep.verdict.tolerance import NUDGE_PAIRS
from lockstep_spec import Array, State


def nudges(
    state: State, x: Array, share: float, least: float = 0.0
) -> Iterator[tuple[State, Array]]:
    """Yield the state and the inputs with every weight and input moved by this share of itself,
    and by `least` more. The directions are random, and come in opposite pairs."""
    for pair in range(NUDGE_PAIRS):
        for sign in (1, -1):
            random = np.random.default_rng(pair)
            *weights, moved_x = (
                values
                + (sign * random.choice([-1, 1], values.shape)) * (share * abs(values) + least)
                for values in (*state.weights.values(), x)
            )
            moved = replace(state, weights=dict(zip(state.weights, weights, strict=True)))
            yield moved.astype(x.dtype.name), moved_x.astype(x.dtype)
