"""Two stacked LSTMs for regression."""

import keras
from keras import layers


def build():
    model = keras.Sequential(
        [
            keras.Input((6, 4)),
            layers.LSTM(12, return_sequences=True, name="lower"),
            layers.LSTM(12, name="upper"),
            layers.Dense(1, name="value"),
        ]
    )
    model.compile(optimizer=keras.optimizers.SGD(0.1), loss="mse")
    return model
