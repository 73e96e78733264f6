"""Attention written out with three dense layers, after a built-in LayerNorm."""

import keras
from keras import layers, ops


class SelfAttention(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.query = layers.Dense(12, name="query")
        self.key = layers.Dense(12, name="key")
        self.value = layers.Dense(12, name="value")
        self.merge = layers.Dense(12, name="merge")

    def call(self, x):
        v, k, q = (ops.reshape(f(x), (-1, 5, 3, 4)) for f in (self.value, self.key, self.query))
        scores = ops.einsum("bqhd,bkhd->bhqk", q, k) / 2.0
        mixed = ops.einsum("bhqk,bkhd->bqhd", ops.softmax(scores, axis=-1), v)
        return self.merge(ops.reshape(mixed, (-1, 5, 12)))


def build():
    sequence = keras.Input((5, 7))
    x = layers.Dense(12, name="project")(sequence)
    normed = layers.LayerNormalization(epsilon=1e-5, name="norm")(x)
    x = x + SelfAttention(name="attention")(normed)
    return keras.Model(sequence, layers.Dense(4, name="tags")(x))
