"""The probes' inputs, and the frameworks' conventions in NumPy."""

import math

import numpy as np

_random = np.random.default_rng(0)

START = np.array([1.0, -2.0, 0.5, 3.0])
# Six steps. The small columns show the size of eps, and where it is added.
GRADIENTS = _random.normal(size=(6, 4)) * [1, 1e-2, 1e-4, 1e-7]
RATE = 0.1
STEADY = [RATE] * 6
FALLING = [RATE / step for step in range(1, 7)]

X = 2 * _random.normal(size=(5, 3))  # on both sides of 0, and of Huber's delta
Y = _random.normal(size=(5, 3))
LARGE = np.array([-30, 0.5, 19.999, 20.001, 25])  # around the threshold of softplus

LOGITS = np.vstack([X[:4], [-200, 200, 0]])  # any clipping would show in the last row
CLASSES = np.array([1, 2, 2, 2, 0])
ONE_HOT = np.eye(3)[CLASSES]
CLASS_WEIGHTS = np.array([0.5, 2.0, 3.0])


def rounded(value):
    return float(np.float32(value))


# An optimizer's formula gives the weights after it has taken GRADIENTS from START.


def momentum(factor, rates, *, rate_inside, nesterov=False):
    w, u = START, 0
    for g, rate in zip(GRADIENTS, rates, strict=True):
        inside, outside = (rate, 1) if rate_inside else (1, rate)
        u = factor * u + inside * g
        w = w - outside * (factor * u + inside * g if nesterov else u)
    return w


def rmsprop(rho, *, under_root=0, after_root=0, rate=RATE):
    w, v = START, 0
    for g in GRADIENTS:
        v = rho * v + (1 - rho) * g**2
        w = w - rate * g / (np.sqrt(v + under_root) + after_root)
    return w


def adam(*, before=0, after=0, coupled=0, decoupled=0, rate=RATE, in_correction=float):
    """`before` and `after` are eps, on either side of the bias correction of v. The corrections
    use `in_correction(beta)`."""
    w, m, v = START, 0, 0
    for t, g in enumerate(GRADIENTS, start=1):
        g = g + coupled * w
        m = 0.9 * m + (1 - 0.9) * g
        v = 0.999 * v + (1 - 0.999) * g**2
        divisor = (np.sqrt(v) + before) / np.sqrt(1 - in_correction(0.999) ** t) + after
        w = w - rate * decoupled * w - rate * m / (1 - in_correction(0.9) ** t) / divisor
    return w


def normalized(x, axis, eps):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def leaky_relu(x, slope):
    return np.where(x > 0, x, slope * x)


def gelu(x, in_constant=float):
    return x * (1 + np.vectorize(math.erf)(x * in_constant(math.sqrt(0.5)))) / 2


def gelu_by_tanh(x, in_constant=float):
    inner = math.sqrt(2 / math.pi) * (x + in_constant(0.044715) * x**3)
    return x * (1 + np.tanh(inner)) / 2


def softplus(x):
    return np.logaddexp(0, x)


def huber(error):
    return np.where(np.abs(error) < 1, error**2 / 2, np.abs(error) - 0.5)


def binary_crossentropy(logits, targets):
    """One loss for each entry."""
    return softplus(logits) - targets * logits


def crossentropy(logits, one_hot):
    """One loss for each row."""
    return np.logaddexp.reduce(logits, axis=1) - (one_hot * logits).sum(axis=1)
