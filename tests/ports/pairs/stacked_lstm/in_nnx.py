"""Two stacked LSTMs for regression, one with each of NNX's cells."""

import optax
from flax import nnx


class Regressor(nnx.Module):
    def __init__(self, rngs):
        self.lower = nnx.RNN(nnx.LSTMCell(4, 12, rngs=rngs))
        self.upper = nnx.RNN(nnx.OptimizedLSTMCell(12, 12, rngs=rngs))
        self.value = nnx.Linear(12, 1, rngs=rngs)

    def __call__(self, x):
        return self.value(self.upper(self.lower(x))[:, -1])


def build():
    return Regressor(nnx.Rngs(0)), optax.sgd(0.1), optax.squared_error


def inputs(rng):
    return rng.normal(size=(8, 6, 4)).astype("float32")
