"""Functions without weights, in NumPy, by which a model's operations are recognised."""

import math
from collections.abc import Callable

import numpy as np

from lockstep.check.graph.views import Tensor

_erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x: Tensor) -> Tensor:
    return np.exp(-np.logaddexp(0, -x))


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return np.exp(log_softmax(x, axis))


def _elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _gelu_tanh(x: Tensor) -> Tensor:
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: x.clip(0, 6),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": _gelu_tanh,
    "gelu_sigmoid": lambda x: x * sigmoid(1.702 * x),
    "silu": lambda x: x * sigmoid(x),
    "elu": _elu,
    "selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + abs(x)),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "hard_sigmoid": lambda x: (x / 6 + 0.5).clip(0, 1),
    "hard_sigmoid_keras_2": lambda x: (x / 5 + 0.5).clip(0, 1),
    "hard_silu": lambda x: x * (x / 6 + 0.5).clip(0, 1),
    "hard_tanh": lambda x: x.clip(-1, 1),
    "log_sigmoid": lambda x: -np.logaddexp(-x, 0),
    "exp": np.exp,
    "log": np.log,
    "abs": np.abs,
    "square": np.square,
}
