"""A 3-D CNN with GroupNorm and PReLU."""

import keras
from keras import layers


def build():
    return keras.Sequential(
        [
            keras.Input((8, 10, 10, 2)),
            layers.Conv3D(6, 3, padding="same", name="conv_in"),
            layers.GroupNormalization(groups=3, epsilon=1e-5, name="group_norm"),
            layers.PReLU(shared_axes=[1, 2, 3], name="prelu"),
            layers.MaxPooling3D(3, strides=2, name="pool"),
            layers.Conv3D(8, (1, 3, 3), activation="tanh", name="conv_out"),
            layers.GlobalAveragePooling3D(name="average"),
            layers.Dense(3, name="logits"),
        ]
    )
