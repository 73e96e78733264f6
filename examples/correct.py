"""A two-layer network with Adam, by hand. `check` finds nothing."""

import numpy as np

NETWORK = {
    "sizes": [6, 4, 1],
    "activation": "relu",
    "loss": "binary_crossentropy",
    "optimizer": {"name": "adam", "lr": 0.01},
}


def gradients(weights, x, y):
    w0, b0, w1, b1 = weights
    hidden = np.maximum(x @ w0 + b0, 0)
    p = 1 / (1 + np.exp(-(hidden @ w1 + b1)))
    d_output = (p - y) / len(x)
    d_hidden = d_output @ w1.T * (hidden > 0)
    return [x.T @ d_hidden, d_hidden.sum(axis=0), hidden.T @ d_output, d_output.sum(axis=0)]


def train(weights, batches):
    weights, m, v = list(weights), [0] * 4, [0] * 4
    for t, (x, y) in enumerate(batches, 1):
        for i, g in enumerate(gradients(weights, x, y)):
            m[i] = 0.9 * m[i] + 0.1 * g
            v[i] = 0.999 * v[i] + 0.001 * g**2
            step = m[i] / (1 - 0.9**t) / (np.sqrt(v[i] / (1 - 0.999**t)) + 1e-8)
            weights[i] = weights[i] - 0.01 * step
    return weights
