"""Keras' losses, keyed by the names in Lockstep's config. The cross-entropies take logits."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lockstep_spec import Spec

LOSSES: dict[str, Callable[[], keras.Loss]] = {
    "binary_crossentropy": partial(keras.losses.BinaryCrossentropy, from_logits=True),
    "crossentropy": partial(keras.losses.CategoricalCrossentropy, from_logits=True),
    "mse": keras.losses.MeanSquaredError,
    "mae": keras.losses.MeanAbsoluteError,
    "huber": keras.losses.Huber,
}


def build_loss(spec: Spec) -> Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]:
    """Return the loss function, `loss(targets, outputs, sample_weight)`, with any class weights."""
    loss = LOSSES[spec.network.loss]()
    if spec.class_weights is None:
        return loss
    class_weights = np.array(spec.class_weights, spec.precision)

    def weighted(y: tf.Tensor, z: tf.Tensor, sample_weight: tf.Tensor) -> tf.Tensor:
        classes = ops.cast(y[:, 0] > 0.5, "int32") if y.shape[1] == 1 else ops.argmax(y, axis=1)
        return loss(y, z, sample_weight * ops.take(class_weights, classes))

    return weighted


class Penalty(keras.Regularizer):
    """An L1 and L2 penalty like `keras.regularizers.L1L2`, which rounds its factors to float32."""

    def __init__(self, l1: float, l2: float) -> None:
        self.l1, self.l2 = l1, l2

    def __call__(self, weight: tf.Tensor) -> tf.Tensor:
        return self.l1 * ops.sum(ops.abs(weight)) + self.l2 * ops.sum(ops.square(weight))
