"""A subclassed U-Net with a transposed convolution, returned unbuilt."""

import keras
from keras import layers, ops


class ConvBlock(layers.Layer):
    def __init__(self, filters, name):
        super().__init__(name=name)
        self.conv = layers.Conv2D(filters, 3, padding="same", use_bias=False, name=f"{name}_conv")
        self.norm = layers.GroupNormalization(2, name=f"{name}_norm")

    def call(self, x):
        return ops.silu(self.norm(self.conv(x)))


class UNet(keras.Model):
    def __init__(self):
        super().__init__(name="unet")
        self.down = ConvBlock(4, "down")
        self.bottom = ConvBlock(8, "bottom")
        self.grow = layers.Conv2DTranspose(4, 2, strides=2, name="grow")
        self.up = ConvBlock(4, "up")
        self.mask = layers.Conv2D(1, 1, name="mask")

    def call(self, image):
        skip = self.down(image)
        x = self.grow(self.bottom(ops.average_pool(skip, 2, 2)))
        return self.mask(self.up(ops.concatenate([skip, x], axis=-1)))


def build():
    model = UNet()
    model.compile(
        optimizer=keras.optimizers.SGD(0.1), loss=keras.losses.BinaryCrossentropy(from_logits=True)
    )
    return model


def inputs(rng):
    return rng.normal(size=(4, 12, 12, 3)).astype("float32")
