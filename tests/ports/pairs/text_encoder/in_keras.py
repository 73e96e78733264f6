"""A transformer encoder of two blocks, given token ids and a padding mask."""

import keras
import numpy as np
from keras import layers, ops


def block(x, visible, name):
    attention = layers.MultiHeadAttention(2, 6, name=f"{name}_attention")
    x = x + attention(x, x, attention_mask=visible)
    x = layers.LayerNormalization(epsilon=1e-5, name=f"{name}_norm_a")(x)
    y = layers.Dense(20, activation="relu", name=f"{name}_widen")(x)
    x = x + layers.Dense(12, name=f"{name}_narrow")(y)
    return layers.LayerNormalization(epsilon=1e-5, name=f"{name}_norm_b")(x)


def build():
    tokens = keras.Input((8,), dtype="int32", name="tokens")
    mask = keras.Input((8,), dtype="int32", name="mask")
    visible = ops.expand_dims(ops.equal(mask, 1), 1)
    x = layers.Embedding(30, 12, name="words")(tokens)
    x = block(block(x, visible, "first"), visible, "second")
    model = keras.Model([tokens, mask], layers.Dense(3, name="logits")(x[:, 0]))
    model.compile(
        optimizer=keras.optimizers.AdamW(1e-3, epsilon=1e-8),
        loss=keras.losses.CategoricalCrossentropy(from_logits=True),
    )
    return model


def inputs(rng):
    mask = (np.arange(8) < rng.integers(3, 8, size=(6, 1))).astype("int64")
    return rng.integers(1, 30, size=(6, 8)) * mask, mask
