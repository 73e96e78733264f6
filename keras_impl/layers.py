"""The layers that Keras lacks, and its own aligned with PyTorch's formulas where the two differ."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from lockstep_spec import Node


class Dropout(keras.layers.Layer):
    """Dropout that multiplies by a given mask, where Keras' layer would draw a random one."""

    mask: tf.Tensor

    def call(self, a: tf.Tensor, training: bool = False) -> tf.Tensor:
        return a * self.mask if training else a


class BatchNorm(keras.layers.BatchNormalization):
    """Batch normalization that keeps a running average of the unbiased variance.

    Keras averages the biased variance of n values, which is smaller by variance / (n - 1).
    """

    def call(self, z: tf.Tensor, training: bool = False) -> tf.Tensor:
        output = super().call(z, training=training)
        if training:
            values = ops.reshape(z, (-1, z.shape[-1]))  # a row for each pixel of each image
            n = ops.cast(ops.shape(values)[0], z.dtype)
            correction = ops.moments(values, axes=[0])[1] / (n - 1)
            self.moving_variance.assign_add((1 - self.momentum) * correction)
        return output


class Positions(keras.layers.Layer):
    """Adds a learned vector for each position, from an `Embedding` as in Keras' own examples."""

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.embedding = keras.layers.Embedding(length, width)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.embedding.build(input_shape[1:2])

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x + self.embedding(ops.arange(ops.shape(x)[1]))


class Attention(keras.layers.MultiHeadAttention):
    """Multi-head attention whose scale, 1 / sqrt(key_dim), isn't rounded to float32."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # TensorFlow rounds a Python float through float32 when it casts it. A NumPy float is safe.
        self._inverse_sqrt_key_dim: float = np.float64(self._inverse_sqrt_key_dim)


def masked(node: Node, function: Callable[[Any, Any], Any]) -> keras.Model:
    """Return a layer that computes `function(x, real)`, for a node that must know the padding.

    x is (rows, length, width). `real` is (rows, length), and False at the padding.
    """
    x, real = keras.Input((None, node.input.features)), keras.Input((None,), dtype="bool")
    return keras.Model([x, real], function(x, real))


def is_masked(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.Model) and layer.built and len(layer.inputs) == 2
