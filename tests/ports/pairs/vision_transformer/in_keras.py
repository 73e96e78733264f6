"""A vision transformer with a class token, a position table and a schedule."""

import keras
from keras import layers, ops


class Tokens(layers.Layer):
    def build(self, shape):
        self.token = self.add_weight(shape=(1, 1, 16), initializer="random_normal", name="token")
        self.table = self.add_weight(shape=(10, 16), initializer="random_normal", name="table")

    def call(self, patches):
        token = ops.tile(self.token, (ops.shape(patches)[0], 1, 1))
        return ops.concatenate([token, patches], axis=1) + self.table


def build():
    image = keras.Input((12, 12, 3))
    x = layers.Conv2D(16, 4, strides=4, name="patches")(image)
    x = Tokens(name="tokens")(layers.Reshape((9, 16), name="sequence")(x))
    y = layers.LayerNormalization(epsilon=1e-6, name="attention_norm")(x)
    x = x + layers.MultiHeadAttention(2, 8, name="attention")(y, y)
    y = layers.LayerNormalization(epsilon=1e-6, name="mlp_norm")(x)
    y = layers.Dense(24, activation="gelu", name="widen")(y)
    x = x + layers.Dense(16, name="narrow")(y)
    x = layers.LayerNormalization(epsilon=1e-6, name="final_norm")(x)
    model = keras.Model(image, layers.Dense(4, name="logits")(x[:, 0]))
    schedule = keras.optimizers.schedules.ExponentialDecay(0.05, 20, 0.5, staircase=True)
    model.compile(
        optimizer=keras.optimizers.SGD(schedule),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model
