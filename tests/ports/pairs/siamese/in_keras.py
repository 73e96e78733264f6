"""One tower shared by two inputs, whose distance gives a probability."""

import keras
import numpy as np
from keras import layers, ops


def build():
    left, right = keras.Input((6,), name="left"), keras.Input((6,), name="right")
    hidden = layers.Dense(12, activation="relu", name="hidden")
    code = layers.Dense(8, use_bias=False, name="code")
    gap = code(hidden(left)) - code(hidden(right))
    same = ops.exp(-0.1 - ops.sum(ops.square(gap), axis=1, keepdims=True))
    model = keras.Model([left, right], same)
    optimizer = keras.optimizers.Adam(1e-3, epsilon=1e-8, weight_decay=0.05)
    model.compile(optimizer=optimizer, loss="binary_crossentropy")
    return model


def inputs(rng):
    # Near and far pairs, so that some probabilities fall below the loss's floor.
    left = rng.normal(size=(12, 6))
    right = left + np.geomspace(0.1, 60, 12)[:, None] * rng.normal(size=(12, 6))
    return left.astype("float32"), right.astype("float32")
