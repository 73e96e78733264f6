"""Update rules, by PyTorch's formulas. They know nothing of layers: a gradient goes in, and the
direction to descend comes out. The trainer then subtracts rate * direction from the weight.

`t` counts steps from 1. The arguments after it are the rule's running values for this weight,
which start at zero and are changed in place.
"""

from collections.abc import Callable

import numpy as np

from lockstep_spec import Array, Optimizer


def sgd(settings: Optimizer, gradient: Array, t: int) -> Array:
    return gradient


def momentum(settings: Optimizer, gradient: Array, t: int, velocity: Array) -> Array:
    """A fading sum of past gradients. The learning rate stays outside it."""
    velocity[...] = settings.momentum * velocity + gradient
    return velocity


def adam(settings: Optimizer, gradient: Array, t: int, mean: Array, square: Array) -> Array:
    """The gradient's running mean over its running root mean square, with eps added last."""
    beta1, beta2 = settings.beta1, settings.beta2
    mean[...] = beta1 * mean + (1 - beta1) * gradient
    square[...] = beta2 * square + (1 - beta2) * gradient**2
    # Both averages started at zero, which makes them too small by a factor of 1 - beta^t.
    unbiased_mean = mean / (1 - beta1**t)
    unbiased_square = square / (1 - beta2**t)
    return unbiased_mean / (np.sqrt(unbiased_square) + settings.eps)


OPTIMIZERS: dict[str, Callable[..., Array]] = {"sgd": sgd, "momentum": momentum, "adam": adam}
