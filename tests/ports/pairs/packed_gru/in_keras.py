"""A bidirectional GRU that skips padding by the embedding's mask."""

import keras
import numpy as np
from keras import layers


def build():
    tokens = keras.Input((9,), dtype="int32")
    x = layers.Embedding(24, 6, mask_zero=True, name="words")(tokens)
    x = layers.Bidirectional(layers.GRU(7, name="gru"), name="reader")(x)
    return keras.Model(tokens, layers.Dense(3, name="logits")(x))


def inputs(rng):
    lengths = rng.integers(2, 9, size=(6, 1))
    return rng.integers(1, 24, size=(6, 9)) * (np.arange(9) < lengths)
