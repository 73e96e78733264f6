"""An autoencoder of two nested Sequential models, with transposed convolutions."""

import keras
from keras import layers


def build():
    encoder = keras.Sequential(
        [
            keras.Input((12, 12, 2)),
            layers.Conv2D(5, 4, strides=2, padding="same", activation="relu", name="shrink"),
            layers.Flatten(name="flatten"),
            layers.Dense(8, name="code"),
        ],
        name="encoder",
    )
    decoder = keras.Sequential(
        [
            keras.Input((8,)),
            layers.Dense(36, activation="relu", name="seed"),
            layers.Reshape((3, 3, 4), name="grid"),
            layers.Conv2DTranspose(5, 3, strides=2, padding="same", activation="relu", name="up_a"),
            layers.Conv2DTranspose(2, 4, strides=2, padding="same", name="up_b"),
        ],
        name="decoder",
    )
    image = keras.Input((12, 12, 2))
    model = keras.Model(image, decoder(encoder(image)))
    model.compile(optimizer=keras.optimizers.Adam(1e-3, epsilon=1e-8), loss="mse")
    return model
