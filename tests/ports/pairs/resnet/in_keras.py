"""A residual network that computes each shortcut first, with PyTorch's BatchNorm settings."""

import keras
from keras import layers


def conv_norm(x, filters, size, strides, name):
    if size > 1:
        x = layers.ZeroPadding2D(1, name=f"{name}_pad")(x)
    x = layers.Conv2D(filters, size, strides=strides, use_bias=False, name=f"{name}_conv")(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=f"{name}_bn")(x)


def block(x, filters, strides, name):
    shortcut = x if strides == 1 else conv_norm(x, filters, 1, strides, f"{name}_shortcut")
    x = layers.ReLU(name=f"{name}_relu")(conv_norm(x, filters, 3, strides, f"{name}_a"))
    x = conv_norm(x, filters, 3, 1, f"{name}_b")
    return layers.ReLU(name=f"{name}_out")(layers.Add(name=f"{name}_add")([shortcut, x]))


def build():
    image = keras.Input((12, 12, 3))
    x = layers.ReLU(name="stem_relu")(conv_norm(image, 4, 3, 1, "stem"))
    x = block(x, 4, 1, "block1")
    x = block(x, 8, 2, "block2")
    x = layers.GlobalAveragePooling2D(name="average")(x)
    model = keras.Model(image, layers.Dense(5, name="logits")(x))
    model.compile(
        optimizer=keras.optimizers.SGD(0.02, momentum=0.9, nesterov=True),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model
