"""A small CNN for 28x28 images. In your own file, build() would also load the trained weights."""

import keras
from keras import layers


def build():
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(16, 3, strides=2, padding="same", activation="relu"),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(2),
            layers.Flatten(),
            layers.Dense(64),
            layers.LayerNormalization(),
            layers.ReLU(),
            layers.Dense(10),
        ]
    )
