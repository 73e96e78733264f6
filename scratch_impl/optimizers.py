"""Optimizers, with PyTorch's formulas.

An optimizer knows nothing about layers. It turns a gradient into a step, which the trainer
subtracts from the weights. Every rule works element by element, so the trainer passes all the
network's gradients as one flat vector.

An optimizer's moments (its velocity or running averages) have an entry for each weight. They start
at zero and are updated in place. Some scalars are kept in 0-d arrays, which is faster in NumPy.

The learning rate is a number. Only in a stack of networks may it be a column, with one for each.
"""

import math

import numpy as np

from lockstep_spec import Array, Optimizer, Rate


class SGD:
    """Plain gradient descent, and the base class of the other optimizers."""

    def __init__(self, settings: Optimizer) -> None:
        self.settings = settings

    def step(self, gradient: Array, rate: Rate, t: int) -> Array:
        """Return what to subtract from the weights at step `t`, which counts from 1."""
        return rate * gradient


class Momentum(SGD):
    """Follows the velocity: a decaying sum of past gradients, without the learning rate in it."""

    def __init__(self, settings: Optimizer, velocity: Array) -> None:
        super().__init__(settings)
        self.velocity = velocity

    def step(self, gradient: Array, rate: Rate, t: int) -> Array:
        return rate * self.update_velocity(gradient)

    def update_velocity(self, gradient: Array) -> Array:
        """Add the gradient to the velocity, and return the new velocity."""
        self.velocity *= self.settings.momentum
        self.velocity += gradient
        return self.velocity


class Nesterov(Momentum):
    """Looks one step ahead: follows the next velocity, assuming that the gradient repeats."""

    def step(self, gradient: Array, rate: Rate, t: int) -> Array:
        return rate * (self.settings.momentum * self.update_velocity(gradient) + gradient)


class MovingAverage:
    """An exponential moving average: average = decay * average + (1 - decay) * value."""

    def __init__(self, average: Array, decay: float) -> None:
        self.average = average
        self.decay = np.array(decay, average.dtype)
        self.one_minus_decay = np.array(1 - decay, average.dtype)

    def update(self, value: Array) -> Array:
        """Mix the value into the average, and return the new average."""
        self.average *= self.decay
        self.average += self.one_minus_decay * value
        return self.average


class RMSprop(SGD):
    """Divides the gradient by its running root mean square."""

    def __init__(self, settings: Optimizer, square: Array) -> None:
        super().__init__(settings)
        self.square = MovingAverage(square, settings.rho)

    def step(self, gradient: Array, rate: Rate, t: int) -> Array:
        square = self.square.update(gradient**2)
        return rate * (gradient / (np.sqrt(square) + self.settings.eps))


class Adam(SGD):
    """Divides the gradient's running mean by its running root mean square."""

    def __init__(self, settings: Optimizer, mean: Array, square: Array) -> None:
        super().__init__(settings)
        self.mean = MovingAverage(mean, settings.beta1)
        self.square = MovingAverage(square, settings.beta2)
        self.scaled_eps = np.zeros((), mean.dtype)

    def step(self, gradient: Array, rate: Rate, t: int) -> Array:
        mean = self.mean.update(gradient)
        square = self.square.update(gradient**2)
        # Both averages started at zero, so they are too small by a factor of 1 - beta^t. The
        # textbook corrects that with m_hat = mean / c1 and v_hat = square / c2^2, and then steps
        # by rate * m_hat / (sqrt(v_hat) + eps). Below is the same, with the scalars gathered.
        c1, c2 = 1 - self.settings.beta1**t, math.sqrt(1 - self.settings.beta2**t)
        step_size = np.asarray(rate * c2 / c1, mean.dtype)
        self.scaled_eps[()] = c2 * self.settings.eps
        return step_size * mean / (np.sqrt(square) + self.scaled_eps)


OPTIMIZERS: dict[str, type[SGD]] = {
    "sgd": SGD,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "rmsprop": RMSprop,
    "adam": Adam,
    "adamw": Adam,  # the trainer applies the weight decay, which does not involve the gradient
}


def clip_by_norm(gradient: Array, max_norm: float) -> Array:
    """Return the gradient, scaled down to `max_norm` if its norm is larger."""
    norm = np.sqrt((gradient**2).sum(axis=-1, keepdims=True))
    return gradient * np.minimum(1, max_norm / (norm + 1e-6))
