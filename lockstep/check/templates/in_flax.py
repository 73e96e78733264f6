"""Put your own model in build(), and check this file: alone, or beside the model that it ports."""

import numpy as np
import optax
from flax import nnx


def build() -> tuple:
    """Return a new module each time. With an optimizer and a loss, training is checked too.

    A Linen module goes in the same place, and its variables may follow it.
    """
    rngs = nnx.Rngs(0)
    module = nnx.Sequential(nnx.Linear(4, 5, rngs=rngs), nnx.relu, nnx.Linear(5, 3, rngs=rngs))
    return module, optax.sgd(0.1), optax.softmax_cross_entropy


def inputs(rng: np.random.Generator) -> np.ndarray:
    """Optional: one batch. A Linen module without variables is initialised on it."""
    return rng.normal(size=(8, 4))
