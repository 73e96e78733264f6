"""A causal block with RMSNorm, a gated feed-forward layer and no biases."""

import keras
from keras import layers


def build():
    sequence = keras.Input((6, 12))
    y = layers.RMSNormalization(epsilon=1e-6, name="attention_norm")(sequence)
    attention = layers.MultiHeadAttention(3, 4, use_bias=False, name="attention")
    x = sequence + attention(y, y, use_causal_mask=True)
    y = layers.RMSNormalization(epsilon=1e-6, name="mlp_norm")(x)
    gate = layers.Dense(20, activation="silu", use_bias=False, name="gate")(y)
    y = gate * layers.Dense(20, use_bias=False, name="widen")(y)
    return keras.Model(sequence, x + layers.Dense(12, use_bias=False, name="narrow")(y))
