"""A residual network with a TrainState that holds its batch statistics, and a jitted step."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from flax.training import train_state


class TrainState(train_state.TrainState):
    batch_stats: Any


class Block(nn.Module):
    width: int
    stride: int
    norm: Any

    @nn.compact
    def __call__(self, x):
        conv = partial(nn.Conv, self.width, use_bias=False)
        y = conv((3, 3), self.stride, padding=1)(x)
        y = nn.relu(self.norm()(y))
        y = self.norm()(conv((3, 3))(y))
        if x.shape != y.shape:
            x = self.norm(name="shortcut_norm")(conv((1, 1), self.stride, name="shortcut")(x))
        return nn.relu(x + y)


class ResNet(nn.Module):
    @nn.compact
    def __call__(self, x, train: bool = True):
        norm = partial(nn.BatchNorm, use_running_average=not train, momentum=0.9)
        x = nn.relu(norm()(nn.Conv(4, (3, 3), use_bias=False)(x)))
        x = Block(4, 1, norm)(x)
        x = Block(8, 2, norm)(x)
        return nn.Dense(5)(jnp.mean(x, axis=(1, 2)))


def build():
    model = ResNet()
    variables = jax.jit(model.init)(jax.random.key(0), jnp.ones((1, 12, 12, 3)))
    tx = optax.sgd(0.02, momentum=0.9, nesterov=True)
    state = TrainState.create(apply_fn=model.apply, tx=tx, **variables)
    return state, optax.softmax_cross_entropy_with_integer_labels


@partial(jax.jit, static_argnums=1)
def step(state, loss_fn, x, y):
    def loss(params):
        variables = {"params": params, "batch_stats": state.batch_stats}
        logits, changed = state.apply_fn(variables, x, mutable=["batch_stats"])
        return loss_fn(logits, y).mean(), changed

    gradients, changed = jax.grad(loss, has_aux=True)(state.params)
    return state.apply_gradients(grads=gradients, batch_stats=changed["batch_stats"])
