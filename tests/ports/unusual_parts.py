"""What the unusual ports are built from: files of any shape, from a few lines each."""

ROW, SEQUENCE, IMAGE, CHANNELS_FIRST = (4,), (5, 6), (6, 8, 3), (3, 6, 8)


def inputs(expression):
    return f"\ndef inputs(rng):\n    return {expression}\n"


def normal(shape):
    return inputs(f"rng.normal(size={(8, *shape)}).astype('float32')")


def keras_model(shape, *lines):
    """Return a Keras file. The lines start from the input `x`, and the last is the output."""
    body = "\n    ".join([*lines[:-1], f"return keras.Model(start, {lines[-1]})"])
    return f"""
import keras
import numpy as np
import tensorflow as tf
from keras import ops
from keras.layers import *

def build():
    start = x = {shape if isinstance(shape, str) else f"Input({shape})"}
    {body}
"""


def torch_model(shape, layers, *lines, arguments="x"):
    """Return a PyTorch file with these lines in `forward`, and with `inputs()` if given a shape."""
    body = "\n        ".join([*lines[:-1], f"return {lines[-1]}"])
    return f"""
import torch
import torch.nn.functional as F
from torch.nn import *

class Net(Module):
    def __init__(self):
        super().__init__()
        for name, layer in dict({layers}).items():
            self.add_module(name, layer)

    def forward(self, {arguments}):
        {body}

def build():
    return Net()
{normal(shape) if shape else ""}"""


def keras_chain(shape, layers):
    return keras_model(shape, f"for layer in [{layers}]: x = layer(x)", "x")


def torch_chain(shape, layers):
    return torch_model(shape, f"net=Sequential({layers})", "self.net(x)")


def keras_call(expression):
    """Return a Keras file with a layer that computes this between two dense layers."""
    return keras_chain(ROW, "Dense(5), Custom(), Dense(2)") + (
        "\nclass Custom(Layer):\n"
        "    def compute_output_shape(self, shape): return shape\n"
        f"    def call(self, x, training=False): return {expression}\n"
    )


def torch_call(expression):
    """Return a PyTorch file that computes this between two dense layers."""
    layers = "first=Linear(4, 5), last=Linear(5, 2)"
    return torch_model(ROW, layers, "x = self.first(x)", f"self.last({expression})")


TOKENS = "Input((5,), dtype='int32')"
PADDED = inputs("rng.integers(1, 9, (8, 5)) * (rng.integers(1, 6, (8, 1)) > range(5))")
SPATIAL_DROPOUT = keras_chain(IMAGE, "Conv2D(4, 3), SpatialDropout2D(0.3), Conv2D(2, 3)")
RANDOM_FLIP = keras_chain(IMAGE, "RandomFlip('horizontal'), Conv2D(4, 3)")
TWO_BIASES = "two biases where Keras' has one"  # a convention of every LSTM
