"""Keras' activation functions, keyed by the names in Lockstep's config.

Leaky ReLU and GELU are written out, because Keras' versions round their constants to float32.
"""

import math

import keras
from keras import ops

ACTIVATIONS = {
    "linear": keras.activations.linear,
    "sigmoid": keras.activations.sigmoid,
    "tanh": keras.activations.tanh,
    "relu": keras.activations.relu,
    "leaky_relu": lambda z: ops.where(z > 0, z, 0.01 * z),
    "elu": keras.activations.elu,
    "silu": keras.activations.silu,
    "gelu": lambda z: z * (1 + ops.erf(z / math.sqrt(2))) / 2,
    "softplus": keras.activations.softplus,
}
