"""Keras' default settings, where they differ from PyTorch's."""

NORM_EPS = 1e-3
NORM_MOMENTUM = 0.01  # in PyTorch's sense: the weight of the new batch. Keras calls this 0.99
LEAKY_RELU_SLOPE = 0.2  # of activation="leaky_relu"
LEAKY_RELU_LAYER_SLOPE = 0.3  # of layers.LeakyReLU()
