"""A Sequential LeNet that ends in a softmax."""

import keras
from keras import layers


def build():
    model = keras.Sequential(
        [
            keras.Input((16, 16, 1)),
            layers.Conv2D(4, 3, activation="relu", name="conv_a"),
            layers.MaxPooling2D(2, name="pool_a"),
            layers.Conv2D(6, 2, activation="relu", name="conv_b"),
            layers.AveragePooling2D(2, name="pool_b"),
            layers.Flatten(name="flatten"),
            layers.Dense(20, activation="relu", name="hidden"),
            layers.Dropout(0.25, name="dropout"),
            layers.Dense(5, activation="softmax", name="classes"),
        ]
    )
    model.compile(optimizer=keras.optimizers.SGD(0.05), loss="categorical_crossentropy")
    return model
