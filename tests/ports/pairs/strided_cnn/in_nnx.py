"""A CNN with Flax's default padding on strides and an even kernel, and Keras' eps."""

import optax
from flax import nnx


class Net(nnx.Module):
    def __init__(self, *, rngs):
        self.down = nnx.Conv(3, 6, (3, 3), strides=2, use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(6, epsilon=1e-3, rngs=rngs)
        self.wide = nnx.Conv(6, 10, (4, 4), rngs=rngs)
        self.logits = nnx.Linear(160, 4, rngs=rngs)

    def __call__(self, x):
        x = nnx.leaky_relu(self.norm(self.down(x)), 0.3)
        x = nnx.relu(self.wide(x))
        x = nnx.max_pool(x, (3, 3), strides=(2, 2), padding="SAME")
        return self.logits(x.reshape(len(x), -1))


def build():
    return Net(rngs=nnx.Rngs(0)), optax.sgd(0.01, momentum=0.9), optax.softmax_cross_entropy
