"""Mistakes that people make with Keras' layers for images and texts."""

import keras
import tensorflow as tf
from keras import layers

from keras_impl.layers import Attention
from keras_impl.network import BUILDERS
from keras_impl.trainer import KerasTrainer
from lockstep_spec import layers as specs


def with_builder(spec_type, builder):
    """Return a trainer that builds one layer differently. It has a worker process to itself."""

    class Trainer(KerasTrainer):
        def __init__(self, spec):
            BUILDERS[spec_type] = builder
            super().__init__(spec)

    return Trainer


class AveragingBack(layers.MaxPooling2D):
    def call(self, x):
        mean = keras.ops.average_pool(x, self.pool_size, self.strides)
        return tf.stop_gradient(super().call(x)) + (mean - tf.stop_gradient(mean))


def unmasked_attention(node):
    layer = Attention(node.spec.heads, node.input.features // node.spec.heads, use_bias=False)
    x = keras.Input((None, node.input.features))
    return keras.Model(x, layer(x, x))


PoolsWithTheMeansGradient = with_builder(
    specs.MaxPool, lambda node: AveragingBack(node.spec.size, node.spec.step)
)
HardGates = with_builder(
    specs.LSTM,
    lambda node: layers.LSTM(
        node.spec.units, recurrent_activation="hard_sigmoid", return_sequences=True
    ),
)
AttentionWithoutAMask = with_builder(specs.Attention, unmasked_attention)
