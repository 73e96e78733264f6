"""PyTorch's activation layers, keyed by the names in Lockstep's config."""

from collections.abc import Callable
from functools import partial

from torch import nn

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    # Softplus returns z itself above its threshold. At the default of 20, the error is 2e-9.
    "softplus": partial(nn.Softplus, threshold=40),
}
