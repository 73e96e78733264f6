"""A vision transformer with a class token, a position table, a jitted block and a schedule."""

import jax.numpy as jnp
import optax
from flax import linen as nn


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        y = nn.LayerNorm(name="attention_norm")(x)
        x = x + nn.MultiHeadDotProductAttention(2, name="attention")(y)
        y = nn.Dense(24, name="widen")(nn.LayerNorm(name="mlp_norm")(x))
        return x + nn.Dense(16, name="narrow")(nn.gelu(y, approximate=False))


class ViT(nn.Module):
    @nn.compact
    def __call__(self, image):
        x = nn.Conv(16, (4, 4), strides=4, name="patches")(image).reshape(len(image), 9, 16)
        token = self.param("token", nn.initializers.zeros, (1, 1, 16))
        x = jnp.concatenate([jnp.tile(token, (len(x), 1, 1)), x], axis=1)
        x = x + self.param("table", nn.initializers.normal(0.02), (1, 10, 16))
        x = nn.LayerNorm(name="final_norm")(nn.jit(Block)(name="block")(x))
        return nn.Dense(4, name="logits")(x[:, 0])


def build():
    schedule = optax.exponential_decay(0.05, 20, 0.5, staircase=True)
    return ViT(), optax.sgd(schedule), optax.softmax_cross_entropy_with_integer_labels
