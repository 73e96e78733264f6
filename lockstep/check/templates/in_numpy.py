"""Put your own code in the functions, say in NETWORK what it should compute, and check this file.

weights is [W0, b0, W1, b1, ...], with each W as (inputs, outputs) and each b one-dimensional.
x is (rows, inputs), and y is (rows, outputs): one-hot where there are several classes.
"""

import numpy as np

NETWORK = {
    "sizes": [4, 5, 3],
    "activation": "tanh",  # or sigmoid, relu, leaky_relu, elu, silu, gelu, softplus, linear
    "loss": "crossentropy",  # or binary_crossentropy, mse, mae, huber
    "optimizer": {"name": "sgd", "lr": 0.1},  # or momentum, nesterov, rmsprop, adam, adamw
    # "output": "sigmoid",  if the last activation is not the one that goes with the loss
    # "bias": False,        if the biases stay 0
    # "rows": 1,            if your code takes only batches of that size
}


def train(weights: list, batches: list) -> list:
    """With a new optimizer, make one update for each (x, y). Return the new weights."""
    for x, y in batches:
        steps = gradients(weights, x, y)
        weights = [w - 0.1 * step for w, step in zip(weights, steps, strict=True)]
    return weights


def predict(weights: list, x: np.ndarray) -> np.ndarray:
    """Return probabilities, or values for regression. This function is optional."""
    w0, b0, w1, b1 = weights
    z = np.tanh(x @ w0 + b0) @ w1 + b1
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def gradients(weights: list, x: np.ndarray, y: np.ndarray) -> list:
    """Return the gradients of the mean loss, shaped like the weights. This one is optional too."""
    w0, b0, w1, _ = weights
    a = np.tanh(x @ w0 + b0)
    d_z1 = (predict(weights, x) - y) / len(x)
    d_z0 = d_z1 @ w1.T * (1 - a**2)
    return [x.T @ d_z0, d_z0.sum(axis=0), a.T @ d_z1, d_z1.sum(axis=0)]
