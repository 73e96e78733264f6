"""An untrained ResNet-50 in Keras, with the architecture of microsoft/resnet-50."""

import keras
from keras import layers

IMAGE_SIZE = 224
CLASSES = 1000
EXPANSION = 4
# The bottleneck's filters, the number of blocks and the first block's stride.
STAGES = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]


def conv_norm(x, filters, kernel_size, strides, name):
    # With a stride, padding="same" pads the end more than the start. PyTorch pads both alike.
    if kernel_size > 1:
        x = layers.ZeroPadding2D(kernel_size // 2, name=f"{name}_pad")(x)
    x = layers.Conv2D(filters, kernel_size, strides, use_bias=False, name=f"{name}_conv")(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=f"{name}_norm")(x)


def bottleneck(x, filters, strides, name):
    shortcut = x
    if strides != 1 or x.shape[-1] != filters * EXPANSION:
        shortcut = conv_norm(x, filters * EXPANSION, 1, strides, f"{name}_shortcut")
    x = layers.ReLU()(conv_norm(x, filters, 1, 1, f"{name}_reduce"))
    x = layers.ReLU()(conv_norm(x, filters, 3, strides, f"{name}_spatial"))
    x = conv_norm(x, filters * EXPANSION, 1, 1, f"{name}_expand")
    return layers.ReLU()(layers.Add()([x, shortcut]))


def build():
    images = keras.Input((IMAGE_SIZE, IMAGE_SIZE, 3), name="images")
    x = layers.ReLU()(conv_norm(images, 64, 7, 2, "stem"))
    # Nothing is negative after a ReLU, so padding with zeros leaves each maximum as it is.
    x = layers.ZeroPadding2D(1, name="stem_pool_pad")(x)
    x = layers.MaxPooling2D(3, strides=2, name="stem_pool")(x)
    for stage, (filters, blocks, strides) in enumerate(STAGES):
        for block in range(blocks):
            x = bottleneck(x, filters, strides if block == 0 else 1, f"stage{stage}_block{block}")
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    logits = layers.Dense(CLASSES, name="classifier")(x)
    return keras.Model(images, logits, name="resnet50")
