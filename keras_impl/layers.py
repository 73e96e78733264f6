"""Keras' layers, aligned with PyTorch's formulas where the two differ."""

from functools import partial

import keras
import tensorflow as tf
from keras import ops


class Dropout(keras.layers.Layer):
    """Multiplies by the step's mask, where Keras' own layer would draw one."""

    factors: tf.Tensor

    def call(self, a: tf.Tensor, training: bool = False) -> tf.Tensor:
        return a * self.factors if training else a


class BatchNorm(keras.layers.BatchNormalization):
    """Keeps a running average of the unbiased variance. Keras averages the biased one, which is
    smaller by variance / (rows - 1)."""

    def call(self, z: tf.Tensor, training: bool = False) -> tf.Tensor:
        output = super().call(z, training=training)
        if training:
            shortfall = ops.moments(z, axes=[0])[1] / (z.shape[0] - 1)
            self.moving_variance.assign_add((1 - self.momentum) * shortfall)
        return output


# Keras' momentum is the share of the old value, and PyTorch's that of the new.
NORMS = {
    "batch": partial(BatchNorm, momentum=0.9, epsilon=1e-5),
    "layer": partial(keras.layers.LayerNormalization, epsilon=1e-5),
}
