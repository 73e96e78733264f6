"""Put your own model in build(), and check this file: alone, or beside its port."""

import keras
from keras import layers


def build() -> keras.Model:
    """Return a new model each time. Compile it to have its training checked too."""
    model = keras.Sequential(
        [keras.Input((4,)), layers.Dense(5, activation="relu"), layers.Dense(3)]
    )
    model.compile(keras.optimizers.SGD(0.1), keras.losses.CategoricalCrossentropy(from_logits=True))
    return model
