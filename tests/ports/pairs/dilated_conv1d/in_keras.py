"""Causal, dilated 1-D convolutions for regression, trained by RMSprop."""

import keras
from keras import layers


def build():
    signal = keras.Input((16, 3))
    x = signal
    for rate in (1, 2, 4):
        x = layers.Conv1D(8, 3, padding="causal", dilation_rate=rate, name=f"rate_{rate}")(x)
        x = layers.Activation("elu", name=f"elu_{rate}")(x)
    x = layers.GlobalMaxPooling1D(name="peak")(x)
    model = keras.Model(signal, layers.Dense(2, name="forecast")(x))
    model.compile(optimizer=keras.optimizers.RMSprop(1e-3), loss=keras.losses.Huber(delta=1.0))
    return model
