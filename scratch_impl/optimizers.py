"""Update rules, by PyTorch's formulas. They know nothing of layers: a gradient goes in, and the
direction to descend comes out. The trainer then subtracts rate * direction from the weight.

`t` counts steps from 1. The arguments after it are the rule's running values for each weight,
which start at zero and are changed in place. Every rule works number by number, so the trainer
hands over all the network's gradients as one long vector.
"""

import math
from collections.abc import Callable

import numpy as np

from lockstep_spec import Array, Optimizer


def sgd(settings: Optimizer, gradient: Array, t: int) -> Array:
    return gradient


def momentum(settings: Optimizer, gradient: Array, t: int, velocity: Array) -> Array:
    """A fading sum of past gradients. The learning rate stays outside it."""
    velocity *= settings.momentum
    velocity += gradient
    return velocity


def nesterov(settings: Optimizer, gradient: Array, t: int, velocity: Array) -> Array:
    """Momentum that looks a step ahead: the velocity to come, if this gradient came again."""
    return settings.momentum * momentum(settings, gradient, t, velocity) + gradient


def rmsprop(settings: Optimizer, gradient: Array, t: int, square: Array) -> Array:
    """The gradient over its running root mean square."""
    square *= settings.rho
    square += (1 - settings.rho) * gradient**2
    return gradient / (np.sqrt(square) + settings.eps)


def adam(settings: Optimizer, gradient: Array, t: int, mean: Array, square: Array) -> Array:
    """The gradient's running mean over its running root mean square, with eps added last."""
    beta1, beta2 = settings.beta1, settings.beta2
    mean *= beta1
    mean += (1 - beta1) * gradient
    square *= beta2
    square += (1 - beta2) * gradient**2
    # Both averages started at zero, which makes them too small by a factor of 1 - beta^t. This is
    # (mean / c1) / (sqrt(square) / c2 + eps), with the factors gathered to spare two divisions.
    c1, c2 = 1 - beta1**t, math.sqrt(1 - beta2**t)
    return mean / (np.sqrt(square) + c2 * settings.eps) * (c2 / c1)


OPTIMIZERS: dict[str, Callable[..., Array]] = {
    "sgd": sgd,
    "momentum": momentum,
    "nesterov": nesterov,
    "rmsprop": rmsprop,
    "adam": adam,
    "adamw": adam,  # the trainer shrinks the weights first, apart from any gradient
}


def clipped(gradient: Array, limit: float) -> Array:
    """The vector, shortened to the limit if it is longer."""
    norm = np.sqrt((gradient**2).sum(axis=-1, keepdims=True))
    return gradient * np.minimum(1, limit / (norm + 1e-6))
