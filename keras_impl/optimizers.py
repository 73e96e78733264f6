"""Keras' optimizers, aligned with PyTorch's formulas where the two differ."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lockstep_spec import Optimizer

# Keras' name for each of Lockstep's moments.
MOMENT_NAMES = {"velocity": "momentum", "mean": "momentum", "square": "velocity"}


def moment_variable(
    optimizer: keras.Optimizer, moment: str, weight: keras.Variable | tf.Variable
) -> keras.Variable:
    """Return the variable in which a built optimizer keeps this moment of this weight."""
    suffix = f"_{MOMENT_NAMES[moment]}"
    variables = [variable for variable in optimizer.variables if variable.name.endswith(suffix)]
    # Private, but `update_step` has no public way to tell which weight it was given.
    return variables[optimizer._get_variable_index(weight)]


class Momentum(keras.optimizers.SGD):
    """SGD with momentum that keeps the learning rate out of the velocity.

    Keras multiplies the rate in, so its velocity always differs from PyTorch's, and its steps
    differ once the rate changes.
    """

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> None:
        velocity = moment_variable(self, "velocity", variable)
        self.assign(velocity, ops.cast(self.momentum, variable.dtype) * velocity + gradient)
        direction = velocity
        if self.nesterov:
            direction = ops.cast(self.momentum, variable.dtype) * velocity + gradient
        self.assign_sub(variable, ops.cast(rate, variable.dtype) * direction)


class RMSprop(keras.optimizers.RMSprop):
    """RMSprop that adds eps after taking the square root. Keras adds it under the root."""

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor) -> None:
        square = moment_variable(self, "square", variable)
        rho, eps = (ops.cast(value, variable.dtype) for value in (self.rho, self.epsilon))
        self.assign(square, rho * square + (1 - rho) * ops.square(gradient))
        direction = gradient / (ops.sqrt(square) + eps)
        self.assign_sub(variable, ops.cast(rate, variable.dtype) * direction)


class Adam(keras.optimizers.Adam):
    """Adam that adds eps after the bias correction of the second moment.

    Keras adds it before. Giving Keras' update eps * sqrt(1 - beta2^t) has the same effect.
    """

    @property
    def epsilon(self) -> tf.Tensor:
        dtype = self.learning_rate.dtype
        t = ops.cast(self.iterations + 1, dtype)
        return ops.cast(self.eps, dtype) * ops.sqrt(1 - ops.power(ops.cast(self.beta_2, dtype), t))

    @epsilon.setter
    def epsilon(self, eps: float) -> None:
        self.eps = eps


def build_optimizer(settings: Optimizer) -> keras.Optimizer:
    """Return the optimizer for these settings. The trainer sets its rate at each step."""
    # TensorFlow rounds a Python float through float32 when it casts it. A NumPy float is safe.
    exact = np.float64
    match settings.name:
        case "sgd":
            return keras.optimizers.SGD()
        case "momentum" | "nesterov":
            return Momentum(momentum=exact(settings.momentum), nesterov=settings.name == "nesterov")
        case "rmsprop":
            return RMSprop(rho=exact(settings.rho), epsilon=exact(settings.eps))
        case "adam" | "adamw":  # in Keras, any optimizer's weight decay is decoupled
            decay = exact(settings.weight_decay) if settings.name == "adamw" else None
            beta1, beta2 = exact(settings.beta1), exact(settings.beta2)
            return Adam(beta_1=beta1, beta_2=beta2, epsilon=exact(settings.eps), weight_decay=decay)


def clip_by_norm(gradients: list[tf.Tensor], limit: float) -> list[tf.Tensor]:
    """Return the gradients, scaled so that their global norm is at most `limit`.

    This is Keras' `global_clipnorm`, with the 1e-6 that PyTorch adds to the norm.
    """
    factor = ops.minimum(limit / (tf.linalg.global_norm(gradients) + 1e-6), 1.0)
    return [factor * gradient for gradient in gradients]
