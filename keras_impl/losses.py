"""Keras' losses, by Lockstep's names. The cross-entropies start from logits."""

from collections.abc import Callable
from functools import partial

import keras

LOSSES: dict[str, Callable[[], keras.Loss]] = {
    "binary_crossentropy": partial(keras.losses.BinaryCrossentropy, from_logits=True),
    "crossentropy": partial(keras.losses.CategoricalCrossentropy, from_logits=True),
    "mse": keras.losses.MeanSquaredError,
}
