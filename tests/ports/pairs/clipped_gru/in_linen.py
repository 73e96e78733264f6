"""A GRU classifier with given variables, whose chain clips the gradients."""

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn


class Classifier(nn.Module):
    def setup(self):
        self.gru = nn.RNN(nn.GRUCell(12), return_carry=True)
        self.head = nn.Sequential([nn.Dense(10), nn.tanh, nn.Dense(3)])

    def __call__(self, x):
        last, _ = self.gru(x)
        return self.head(last)


def cross_entropy(logits, y):
    return -jnp.mean(jnp.sum(y * nn.log_softmax(logits), axis=-1))


def build():
    model = Classifier()
    variables = jax.jit(model.init)(jax.random.key(0), jnp.ones((1, 8, 5)))
    tx = optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(0.1))
    return model, variables, tx, cross_entropy


def inputs(rng):
    return rng.normal(size=(6, 8, 5)).astype("float32")
