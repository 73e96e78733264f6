"""A subclassed causal decoder whose output layer is its embedding."""

import keras
import numpy as np
from keras import layers, ops


class Decoder(keras.Model):
    def __init__(self):
        super().__init__(name="decoder")
        self.words = layers.Embedding(22, 16, name="words")
        self.positions = layers.Embedding(7, 16, name="positions")
        self.attention_norm = layers.LayerNormalization(epsilon=1e-5, name="attention_norm")
        self.attention = layers.MultiHeadAttention(2, 8, name="attention")
        self.mlp_norm = layers.LayerNormalization(epsilon=1e-5, name="mlp_norm")
        self.widen = layers.Dense(32, name="widen")
        self.narrow = layers.Dense(16, name="narrow")
        self.final_norm = layers.LayerNormalization(epsilon=1e-5, name="final_norm")

    def call(self, tokens):
        x = self.words(tokens) + self.positions(ops.arange(7))
        normed = self.attention_norm(x)
        x = x + self.attention(normed, normed, use_causal_mask=True)
        x = x + self.narrow(ops.gelu(self.widen(self.mlp_norm(x))))
        return ops.matmul(self.final_norm(x), ops.transpose(self.words.embeddings))


def build():
    model = Decoder()
    model(np.zeros((1, 7), "int32"))
    return model


def inputs(rng):
    return rng.integers(0, 22, size=(4, 7))
