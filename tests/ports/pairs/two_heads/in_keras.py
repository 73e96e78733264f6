"""A frozen embedding and a trunk that feeds two heads of one shape."""

import keras
from keras import layers


def build():
    numbers = keras.Input((6,), name="numbers")
    items = keras.Input((3,), dtype="int32", name="items")
    basket = layers.Embedding(15, 4, trainable=False, name="catalogue")(items)
    x = layers.Concatenate(name="features")([layers.Flatten(name="basket")(basket), numbers])
    x = layers.Dense(14, use_bias=False, name="trunk")(x)
    x = layers.BatchNormalization(name="trunk_norm")(x)
    x = keras.activations.leaky_relu(x)
    mean = layers.Dense(2, name="mean")(x)
    spread = layers.Dense(2, activation="softplus", name="spread")(x)
    return keras.Model([numbers, items], [mean, spread])


def inputs(rng):
    return rng.normal(size=(10, 6)).astype("float32"), rng.integers(0, 15, size=(10, 3))
