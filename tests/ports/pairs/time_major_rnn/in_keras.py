"""Two simple recurrent layers that take the batch first."""

import keras
from keras import layers


def build():
    return keras.Sequential(
        [
            keras.Input((7, 3)),
            layers.SimpleRNN(10, return_sequences=True, name="lower"),
            layers.SimpleRNN(6, activation="relu", name="upper"),
            layers.Dense(2, name="value"),
        ]
    )


def inputs(rng):
    return rng.normal(size=(5, 7, 3)).astype("float32")


def adapt(x):
    return x.swapaxes(0, 1)
