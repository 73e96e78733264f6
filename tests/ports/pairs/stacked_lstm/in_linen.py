"""Two stacked LSTMs for regression: an RNN, and then a cell under nn.scan."""

import jax
import optax
from flax import linen as nn

ScannedLSTM = nn.scan(
    nn.OptimizedLSTMCell,
    variable_broadcast="params",
    split_rngs={"params": False},
    in_axes=1,
    out_axes=1,
)


class Regressor(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.RNN(nn.LSTMCell(12), name="lower")(x)
        upper = ScannedLSTM(12, name="upper")
        (_, h), _ = upper(upper.initialize_carry(jax.random.key(0), x[:, 0].shape), x)
        return nn.Dense(1, name="value")(h)


def build():
    return Regressor(), optax.sgd(0.1), optax.squared_error


def inputs(rng):
    return rng.normal(size=(8, 6, 4)).astype("float32")
