"""Keras' layers, aligned with PyTorch's formulas where the two differ."""

from functools import partial

import keras
import tensorflow as tf
from keras import ops


class Dropout(keras.layers.Layer):
    """Dropout that multiplies by a given mask, where Keras' layer would draw a random one."""

    mask: tf.Tensor

    def call(self, a: tf.Tensor, training: bool = False) -> tf.Tensor:
        return a * self.mask if training else a


class BatchNorm(keras.layers.BatchNormalization):
    """Batch normalization that keeps a running average of the unbiased variance.

    Keras averages the biased variance, which is smaller by variance / (rows - 1).
    """

    def call(self, z: tf.Tensor, training: bool = False) -> tf.Tensor:
        output = super().call(z, training=training)
        if training:
            correction = ops.moments(z, axes=[0])[1] / (z.shape[0] - 1)
            self.moving_variance.assign_add((1 - self.momentum) * correction)
        return output


# Keras' momentum weights the old value and PyTorch's the new one, so 0.9 here is PyTorch's 0.1.
NORMS = {
    "batch": partial(BatchNorm, momentum=0.9, epsilon=1e-5),
    "layer": partial(keras.layers.LayerNormalization, epsilon=1e-5),
}
