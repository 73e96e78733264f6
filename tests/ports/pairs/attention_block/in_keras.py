"""One post-norm transformer block of built-in layers, at Keras' defaults."""

import keras
from keras import layers


def build():
    sequence = keras.Input((6, 16))
    attended = layers.MultiHeadAttention(4, 4, name="attention")(sequence, sequence)
    x = layers.LayerNormalization(name="attention_norm")(sequence + attended)
    y = layers.Dense(24, activation="gelu", name="widen")(x)
    y = layers.Dense(16, name="narrow")(y)
    x = layers.LayerNormalization(name="output_norm")(x + y)
    x = layers.GlobalAveragePooling1D(name="average")(x)
    model = keras.Model(sequence, layers.Dense(2, name="value")(x))
    model.compile(optimizer=keras.optimizers.SGD(0.02), loss="mae")
    return model
