"""A U-Net with a transposed convolution, whose kernel Flax holds flipped."""

import jax.numpy as jnp
import optax
from flax import linen as nn


def block(x, width):
    x = nn.Conv(width, (3, 3), use_bias=False)(x)
    return nn.silu(nn.GroupNorm(2, epsilon=1e-3)(x))


class UNet(nn.Module):
    @nn.compact
    def __call__(self, image):
        skip = block(image, 4)
        x = block(nn.avg_pool(skip, (2, 2), (2, 2)), 8)
        x = nn.ConvTranspose(4, (2, 2), (2, 2))(x)
        return nn.Conv(1, (1, 1))(block(jnp.concatenate([skip, x], axis=-1), 4))


def build():
    return UNet(), optax.sgd(0.1), optax.sigmoid_binary_cross_entropy


def inputs(rng):
    return rng.normal(size=(4, 12, 12, 3)).astype("float32")
