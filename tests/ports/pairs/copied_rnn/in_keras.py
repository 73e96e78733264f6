"""A GRU and an LSTM whose weights come from a seeded generator."""

import keras
import numpy as np
from keras import layers


def build():
    model = keras.Sequential(
        [
            keras.Input((7, 4)),
            layers.GRU(6, return_sequences=True, name="lower"),
            layers.LSTM(5, name="upper"),
            layers.Dense(2, name="value"),
        ]
    )
    rng = np.random.default_rng(1)
    model.set_weights([rng.normal(0, 0.4, weight.shape) for weight in model.weights])
    return model
