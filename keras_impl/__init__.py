"""The network in Keras: a `keras.Sequential` with Keras' layers, losses and optimizers."""

import os

# Only the TensorFlow backend keeps float64, and Keras reads this once, when it is imported.
os.environ["KERAS_BACKEND"] = "tensorflow"
