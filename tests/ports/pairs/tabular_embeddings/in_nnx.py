"""Two embedded categories beside numeric columns, with an L2 penalty in a step of its own."""

import jax.numpy as jnp
import optax
from flax import nnx


class Sales(nnx.Module):
    def __init__(self, rngs):
        self.shops = nnx.Embed(11, 4, rngs=rngs)
        self.days = nnx.Embed(7, 4, rngs=rngs)
        self.hidden = nnx.Linear(13, 16, rngs=rngs)
        self.sales = nnx.Linear(16, 1, rngs=rngs)

    def __call__(self, numbers, shop, day):
        x = jnp.concatenate([numbers, self.shops(shop), self.days(day)], axis=-1)
        return self.sales(nnx.relu(self.hidden(x)))


def loss_fn(model, x, y):
    penalty = sum((layer.kernel[...] ** 2).sum() for layer in (model.hidden, model.sales))
    return optax.squared_error(model(*x), y).mean() + 0.01 * penalty


def build():
    model = Sales(nnx.Rngs(0))
    return model, nnx.Optimizer(model, optax.sgd(0.03), wrt=nnx.Param), loss_fn


@nnx.jit(static_argnums=2)
def step(model, optimizer, loss_fn, x, y):
    loss, gradients = nnx.value_and_grad(loss_fn)(model, x, y)
    optimizer.update(model, gradients)
    return loss


def inputs(rng):
    numbers = rng.normal(size=(16, 5)).astype("float32")
    return numbers, rng.integers(0, 11, size=16), rng.integers(0, 7, size=16)
