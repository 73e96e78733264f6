"""Two embedded categories beside numeric columns, with an L2 penalty."""

import keras
from keras import layers


def build():
    numbers = keras.Input((5,), name="numbers")
    shop = keras.Input((), dtype="int32", name="shop")
    day = keras.Input((), dtype="int32", name="day")
    shop_vector = layers.Embedding(11, 4, name="shops")(shop)
    day_vector = layers.Embedding(7, 4, name="days")(day)
    x = layers.Concatenate(name="features")([numbers, shop_vector, day_vector])
    penalty = keras.regularizers.L2(0.01)
    x = layers.Dense(16, activation="relu", kernel_regularizer=penalty, name="hidden")(x)
    sales = layers.Dense(1, kernel_regularizer=penalty, name="sales")(x)
    model = keras.Model([numbers, shop, day], sales)
    model.compile(optimizer=keras.optimizers.SGD(0.03), loss="mse")
    return model


def inputs(rng):
    numbers = rng.normal(size=(16, 5)).astype("float32")
    return numbers, rng.integers(0, 11, size=16), rng.integers(0, 7, size=16)
