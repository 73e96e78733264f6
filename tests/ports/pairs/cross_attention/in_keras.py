"""Queries that attend to a second sequence of another length and width."""

import keras
from keras import layers


def build():
    queries = keras.Input((4, 12), name="queries")
    memory = keras.Input((7, 10), name="memory")
    context = layers.Dense(8, activation="tanh", name="context")(memory)
    x = queries + layers.MultiHeadAttention(2, 6, name="attention")(queries, context)
    x = layers.LayerNormalization(epsilon=1e-5, name="norm")(x)
    return keras.Model([queries, memory], layers.Dense(3, name="answer")(x))
