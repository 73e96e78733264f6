"""A GRU classifier whose gradients are clipped by their global norm."""

import keras
from keras import layers


def build():
    series = keras.Input((8, 5))
    x = layers.GRU(12, name="recurrent")(series)
    x = layers.Dense(10, activation="tanh", name="hidden")(x)
    model = keras.Model(series, layers.Dense(3, name="logits")(x))
    model.compile(
        optimizer=keras.optimizers.SGD(0.1, global_clipnorm=0.1),
        loss=keras.losses.CategoricalCrossentropy(from_logits=True),
    )
    return model
