"""What to train: a `Spec` defines the computation of a step."""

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

# Each optimizer's state. It is compared too, so all follow scratch_impl/optimizers.py's convention.
MOMENTS: dict[OptimizerName, tuple[str, ...]] = {
    "sgd": (),
    "momentum": ("velocity",),
    "nesterov": ("velocity",),
    "adam": ("mean", "square"),
    "adamw": ("mean", "square"),
    "rmsprop": ("square",),
}


class LayerSpec(NamedTuple):
    """A dense layer, then its norm, activation and dropout. The output layer has none of these."""

    number: int
    inputs: int
    outputs: int
    norm: Norm = "none"
    activation: str | None = None
    dropout: float = 0.0

    @property
    def has_bias(self) -> bool:
        """Return False before BatchNorm, which cancels a bias and makes its gradient round-off."""
        return self.norm != "batch"


@dataclass(frozen=True)
class Network:
    """A dense network. It outputs logits, or in values for regression."""

    sizes: tuple[int, ...]  # the inputs, each hidden layer, the outputs
    activations: tuple[str, ...]  # one for each hidden layer, a key of each ACTIVATIONS table
    loss: Loss
    norm: Norm = "none"
    dropout: float = 0.0  # the fraction of each hidden layer's outputs that a step drops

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
        """Return each weight's shape by its name in a `State`, in the order of the layers."""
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
        """Return the shapes of BatchNorm's running statistics, by name."""
        return {
            f"norm{layer.number}.{statistic}": (layer.outputs,)
            for layer in self.layers
            if layer.norm == "batch"
            for statistic in ("running_mean", "running_var")
        }

    @property
    def parameters(self) -> int:
        """Return the number of trainable parameters."""
        return sum(map(math.prod, self.weight_shapes.values()))

    @property
    def has_batch_norm(self) -> bool:
        return any(layer.norm == "batch" for layer in self.layers)


@dataclass(frozen=True)
class Optimizer:
    """An optimizer, with PyTorch's formulas. The learning rate is passed with each step."""

    name: OptimizerName
    momentum: float = 0.9  # momentum and nesterov
    beta1: float = 0.9  # adam and adamw
    beta2: float = 0.999
    rho: float = 0.99  # rmsprop
    eps: float = 1e-8
    weight_decay: float = 0.01  # adamw only
    clip_norm: float | None = None  # the limit on the global gradient norm, before the update

    def __post_init__(self) -> None:
        # A momentum of 0 is plain SGD, for which neither framework keeps a velocity.
        if self.name in ("momentum", "nesterov") and self.momentum == 0:
            object.__setattr__(self, "name", "sgd")

    @property
    def moments(self) -> tuple[str, ...]:
        """Return the names of the state tensors that the optimizer keeps for each weight."""
        return MOMENTS[self.name]

    def is_default(self, setting: str) -> bool:
        return getattr(self, setting) == getattr(Optimizer, setting)


@dataclass(frozen=True)
class Spec:
    """Everything that a trainer is built from. One trainer serves any seed, rate or batch size.

    A step's loss is the mean over its rows of class weight * loss, plus the penalty
    l1 * sum(|w|) + l2 * sum(w^2) over the dense layers' weight matrices.
    """

    network: Network
    optimizer: Optimizer
    precision: Precision = "float64"
    l1: float = 0.0
    l2: float = 0.0
    class_weights: tuple[float, ...] | None = None
