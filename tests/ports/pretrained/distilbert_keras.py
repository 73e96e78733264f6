"""An untrained DistilBERT in Keras, with the architecture of distilbert/distilbert-base-uncased."""

import keras
from keras import layers, ops

VOCABULARY_SIZE = 30522
MAX_LENGTH = 512
WIDTH = 768
HEADS = 12
FEED_FORWARD_WIDTH = 3072
BLOCKS = 6
DROPOUT = 0.1
EPSILON = 1e-12


class Positions(layers.Layer):
    """Number the tokens of a sequence from 0, with shape (1, length)."""

    def call(self, token_ids):
        return ops.arange(ops.shape(token_ids)[1])[None]

    def compute_output_shape(self, input_shape):
        return (1, input_shape[1])


def embed(token_ids):
    tokens = layers.Embedding(VOCABULARY_SIZE, WIDTH, name="token_embedding")(token_ids)
    positions = Positions(name="positions")(token_ids)
    positions = layers.Embedding(MAX_LENGTH, WIDTH, name="position_embedding")(positions)
    x = layers.LayerNormalization(epsilon=EPSILON, name="embedding_norm")(tokens + positions)
    return layers.Dropout(DROPOUT)(x)


def encoder_block(x, key_mask, name):
    attention = layers.MultiHeadAttention(
        HEADS, WIDTH // HEADS, dropout=DROPOUT, name=f"{name}_attention"
    )
    x = x + attention(x, x, attention_mask=key_mask)
    x = layers.LayerNormalization(epsilon=EPSILON, name=f"{name}_attention_norm")(x)
    hidden = layers.Dense(FEED_FORWARD_WIDTH, activation="gelu", name=f"{name}_expand")(x)
    hidden = layers.Dense(WIDTH, name=f"{name}_project")(hidden)
    x = x + layers.Dropout(DROPOUT)(hidden)
    return layers.LayerNormalization(epsilon=EPSILON, name=f"{name}_output_norm")(x)


def build():
    token_ids = keras.Input((None,), dtype="int32", name="token_ids")
    attention_mask = keras.Input((None,), dtype="int32", name="attention_mask")
    key_mask = ops.expand_dims(ops.cast(attention_mask, "bool"), 1)  # (batch, 1, length)
    x = embed(token_ids)
    for block in range(BLOCKS):
        x = encoder_block(x, key_mask, f"block{block}")
    return keras.Model([token_ids, attention_mask], x, name="distilbert")
