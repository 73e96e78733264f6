"""Depthwise, separable and grouped convolutions with squeeze and excitation."""

import keras
from keras import layers


def build():
    image = keras.Input((10, 10, 3))
    x = layers.Conv2D(8, 1, activation="hard_swish", name="expand")(image)
    x = layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2, name="depthwise")(x)
    x = layers.ReLU(6.0, name="relu6")(x)
    gate = layers.GlobalAveragePooling2D(keepdims=True, name="squeeze")(x)
    gate = layers.Conv2D(4, 1, activation="relu", name="se_reduce")(gate)
    gate = layers.Conv2D(16, 1, activation="hard_sigmoid", name="se_expand")(gate)
    x = layers.Multiply(name="excite")([x, gate])
    x = layers.SeparableConv2D(12, 3, activation="swish", name="separable")(x)
    x = layers.Conv2D(6, 3, groups=2, activation="relu", name="grouped")(x)
    x = layers.GlobalAveragePooling2D(name="average")(x)
    return keras.Model(image, layers.Dense(4, name="logits")(x))
