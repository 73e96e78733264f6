"""Two bidirectional LSTMs over token ids."""

import keras
from keras import layers


def build():
    return keras.Sequential(
        [
            keras.Input((7,), dtype="int32"),
            layers.Embedding(20, 6, name="words"),
            layers.Bidirectional(
                layers.LSTM(8, return_sequences=True, name="lstm_a"), name="lower"
            ),
            layers.Bidirectional(layers.LSTM(8, name="lstm_b"), name="upper"),
            layers.Dense(1, activation="sigmoid", name="sentiment"),
        ]
    )


def inputs(rng):
    return rng.integers(0, 20, size=(5, 7))
