"""Finding out whether a Flax file's own step gives its dropout new random keys."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np


def repeats_keys(step: Callable[[Any, Any], Any], carried: Any, batches: list[Any]) -> bool:
    """Take a step on each of two batches, with real dropout, and compare the keys of its masks.

    Each step is traced anew, since a file may count its steps or draw its seeds in Python.
    """
    drawn: list[set[bytes]] = []
    for batch in batches:
        drawn.append(set())
        carried = jax.jit(partial(_noting_keys, step, drawn[-1]))(carried, batch)
        jax.effects_barrier()
    return bool(drawn[0]) and drawn[0] == drawn[1]


def _noting_keys(step: Callable[[Any, Any], Any], keys: set[bytes], *arguments: Any) -> Any:
    bernoulli = jax.random.bernoulli

    def noting(key: Any, *args: Any, **kwargs: Any) -> Any:
        jax.debug.callback(lambda x: keys.add(np.asarray(x).tobytes()), jax.random.key_data(key))
        return bernoulli(key, *args, **kwargs)

    with patch.object(jax.random, "bernoulli", noting), jax.disable_jit():
        return step(*arguments)
