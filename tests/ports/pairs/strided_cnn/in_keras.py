"""A CNN with "same" padding on strides and an even kernel, at Keras' defaults."""

import keras
from keras import layers


def build():
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            layers.Conv2D(6, 3, strides=2, padding="same", use_bias=False, name="down"),
            layers.BatchNormalization(name="down_norm"),
            layers.LeakyReLU(name="leaky"),
            layers.Conv2D(10, 4, padding="same", activation="relu", name="wide"),
            layers.MaxPooling2D(3, strides=2, padding="same", name="pool"),
            layers.Flatten(name="flatten"),
            layers.Dense(4, name="logits"),
        ]
    )
    model.compile(
        optimizer=keras.optimizers.SGD(0.01, momentum=0.9),
        loss=keras.losses.CategoricalCrossentropy(from_logits=True),
    )
    return model
