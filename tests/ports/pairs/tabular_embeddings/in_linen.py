"""Two embedded categories beside numeric columns, with a masked decay on two matrices."""

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn


class Sales(nn.Module):
    def setup(self):
        self.shops, self.days = nn.Embed(11, 4), nn.Embed(7, 4)
        self.hidden, self.sales = nn.Dense(16), nn.Dense(1)

    def __call__(self, numbers, shop, day):
        x = jnp.concatenate([self.shops(shop), self.days(day), numbers], axis=-1)
        return self.sales(nn.relu(self.hidden(x)))


def is_kernel(params):
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)


def build():
    tx = optax.chain(optax.add_decayed_weights(0.02, is_kernel), optax.sgd(0.03))
    return Sales(), tx, lambda outputs, y: jnp.mean((outputs.squeeze() - y) ** 2)


def inputs(rng):
    numbers = rng.normal(size=(16, 5)).astype("float32")
    return numbers, rng.integers(0, 11, size=16), rng.integers(0, 7, size=16)
