"""What to train: a `Spec` fixes the arithmetic of a step."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

Loss = Literal["binary_crossentropy", "crossentropy", "mse", "mae", "huber"]
Norm = Literal["none", "batch", "layer"]
OptimizerName = Literal["sgd", "momentum", "nesterov", "adam", "adamw", "rmsprop"]
Precision = Literal["float64", "float32"]
Shapes = dict[str, tuple[int, ...]]

CLASS_LOSSES: tuple[Loss, ...] = ("binary_crossentropy", "crossentropy")

# Moments are compared too, so they follow one convention: that of scratch_impl/optimizers.py.
MOMENTS: dict[OptimizerName, tuple[str, ...]] = {
    "sgd": (),
    "momentum": ("velocity",),
    "nesterov": ("velocity",),
    "adam": ("mean", "square"),
    "adamw": ("mean", "square"),
    "rmsprop": ("square",),
}


class LayerSpec(NamedTuple):
    """One dense layer and what follows it, in this order. Nothing follows the output layer."""

    number: int
    inputs: int
    outputs: int
    norm: Norm = "none"
    activation: str | None = None
    dropout: float = 0.0

    @property
    def has_bias(self) -> bool:
        """BatchNorm would subtract a bias again, and leave it a gradient of pure round-off."""
        return self.norm != "batch"


@dataclass(frozen=True)
class Network:
    """A dense network. It ends in logits, or in values for regression."""

    sizes: tuple[int, ...]  # the inputs, each hidden layer, the outputs
    activations: tuple[str, ...]  # one for each hidden layer, from the implementations' tables
    loss: Loss
    norm: Norm = "none"
    dropout: float = 0.0  # the share of each hidden layer's outputs that a step drops

    @property
    def layers(self) -> list[LayerSpec]:
        *hidden, last = pairwise(self.sizes)
        layers = [
            LayerSpec(number, *shape, self.norm, activation, self.dropout)
            for number, (shape, activation) in enumerate(zip(hidden, self.activations, strict=True))
        ]
        return [*layers, LayerSpec(len(layers), *last)]

    @property
    def weight_shapes(self) -> Shapes:
        """By the names that a `State` gives them, in the order of the layers."""
        shapes: Shapes = {}
        for layer in self.layers:
            shapes[f"dense{layer.number}.weight"] = (layer.inputs, layer.outputs)
            if layer.has_bias:
                shapes[f"dense{layer.number}.bias"] = (layer.outputs,)
            if layer.norm != "none":
                shapes[f"norm{layer.number}.weight"] = (layer.outputs,)
                shapes[f"norm{layer.number}.bias"] = (layer.outputs,)
        return shapes

    @property
    def statistic_shapes(self) -> Shapes:
        return {
            f"norm{layer.number}.{statistic}": (layer.outputs,)
            for layer in self.layers
            if layer.norm == "batch"
            for statistic in ("running_mean", "running_var")
        }

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.weight_shapes.values()))

    @property
    def has_batch_norm(self) -> bool:
        return any(layer.norm == "batch" for layer in self.layers)


@dataclass(frozen=True)
class Optimizer:
    """An update rule, by PyTorch's formulas. The learning rate arrives with each step."""

    name: OptimizerName
    momentum: float = 0.9  # momentum and nesterov
    beta1: float = 0.9  # adam and adamw
    beta2: float = 0.999
    rho: float = 0.99  # rmsprop
    eps: float = 1e-8
    weight_decay: float = 0.01  # adamw alone
    clip_norm: float | None = None  # of all the gradients together, ahead of any rule

    def __post_init__(self) -> None:
        # A momentum of 0 is plain descent, for which neither framework keeps a velocity.
        if self.name in ("momentum", "nesterov") and self.momentum == 0:
            object.__setattr__(self, "name", "sgd")

    @property
    def moments(self) -> tuple[str, ...]:
        """The names of the running values that the rule keeps for each weight."""
        return MOMENTS[self.name]

    def is_default(self, setting: str) -> bool:
        return getattr(self, setting) == getattr(Optimizer, setting)


@dataclass(frozen=True)
class Spec:
    """All that a trainer is built from, so one trainer serves any seed, rate or batch size.

    A step's loss is the mean over its rows of class weight * loss, plus the penalty
    l1 * sum(|w|) + l2 * sum(w^2) over the dense layers' weight matrices.
    """

    network: Network
    optimizer: Optimizer
    precision: Precision = "float64"
    l1: float = 0.0
    l2: float = 0.0
    class_weights: tuple[float, ...] | None = None
