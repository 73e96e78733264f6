"""The network in Keras: a `keras.Sequential` with Keras' layers, losses and optimizers."""

import os

# The trainer uses TensorFlow. Keras reads its backend once, when it is imported.
os.environ["KERAS_BACKEND"] = "tensorflow"
