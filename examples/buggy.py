"""The mistake of a well-known Titanic tutorial. It still trains, and scores well."""

import numpy as np

NETWORK = {
    "sizes": [6, 4, 1],
    "activation": "sigmoid",
    "loss": "binary_crossentropy",
    "optimizer": {"name": "sgd", "lr": 0.01},
}


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def train(weights, batches):
    w0, b0, w1, b1 = weights
    for x, y in batches:
        hidden = sigmoid(x @ w0 + b0)
        d_output = (sigmoid(hidden @ w1 + b1) - y) / len(x)
        d_hidden = d_output @ w1.T * (1 - hidden**2)
        w0, b0 = w0 - 0.01 * x.T @ d_hidden, b0 - 0.01 * d_hidden.sum(axis=0)
        w1, b1 = w1 - 0.01 * hidden.T @ d_output, b1 - 0.01 * d_output.sum(axis=0)
    return [w0, b0, w1, b1]
