"""A U-Net of two levels, with bilinear upsampling."""

import keras
from keras import layers


def conv(x, filters, name):
    return layers.Conv2D(filters, 3, padding="same", activation="relu", name=name)(x)


def build():
    image = keras.Input((16, 16, 3))
    top = conv(image, 5, "down_top")
    middle = conv(layers.MaxPooling2D(name="pool_top")(top), 6, "down_middle")
    x = conv(layers.MaxPooling2D(name="pool_middle")(middle), 6, "bottom")
    x = layers.UpSampling2D(interpolation="bilinear", name="grow_middle")(x)
    x = conv(layers.Concatenate(name="join_middle")([x, middle]), 5, "up_middle")
    x = layers.UpSampling2D(interpolation="bilinear", name="grow_top")(x)
    x = conv(layers.Concatenate(name="join_top")([x, top]), 5, "up_top")
    return keras.Model(image, layers.Conv2D(1, 1, activation="sigmoid", name="mask")(x))
