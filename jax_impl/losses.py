"""Optax's losses, keyed by the names in Lockstep's config. The cross-entropies take logits."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lockstep_spec import Spec


def absolute(x: jax.Array) -> jax.Array:
    """Return |x| with a slope of 0 at exactly 0, as in PyTorch. That of `jnp.abs` is 1 there."""
    return x * jnp.sign(x)


# Each takes outputs and targets of (rows, outputs), and gives one or more losses for each row.
LOSSES: dict[str, Callable[[jax.Array, jax.Array], jax.Array]] = {
    "binary_crossentropy": optax.losses.sigmoid_binary_cross_entropy,
    "crossentropy": lambda z, y: optax.losses.softmax_cross_entropy(z, y)[:, None],
    "mse": optax.losses.squared_error,
    "mae": lambda z, y: absolute(z - y),
    "huber": optax.losses.huber_loss,
}


def row_losses(spec: Spec, z: jax.Array, y: Any) -> jax.Array:
    """Return each row's loss, multiplied by any weight of its class."""
    losses = LOSSES[spec.network.loss](z, y).mean(axis=1)
    if spec.class_weights is None:
        return losses
    weights = np.array(spec.class_weights, spec.precision)
    if y.shape[1] == 1:
        return losses * jnp.where(y[:, 0] > 0.5, weights[1], weights[0])
    return losses * jnp.take(weights, y.argmax(axis=1))


def penalty(weights: Iterable[jax.Array], spec: Spec) -> jax.Array | float:
    """Return the L1 and L2 penalty on the weights."""
    return sum((spec.l1 * absolute(w) + spec.l2 * w**2).sum() for w in weights)
