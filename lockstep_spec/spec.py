"""What to train. A `Spec` fixes the arithmetic of a step; a `Schedule` fixes the steps."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

Activation = Literal["linear", "sigmoid", "tanh", "relu"]
Loss = Literal["binary_crossentropy", "crossentropy", "mse"]
OptimizerName = Literal["sgd", "momentum", "adam"]
Precision = Literal["float64", "float32"]

# Moments are compared too, so they follow one convention: that of scratch_impl/optimizers.py.
MOMENTS: dict[OptimizerName, tuple[str, ...]] = {
    "sgd": (),
    "momentum": ("velocity",),
    "adam": ("mean", "square"),
}


class Layer(NamedTuple):
    """One dense layer and the activation after it. The output layer has none."""

    number: int
    inputs: int
    outputs: int
    activation: Activation | None


@dataclass(frozen=True)
class Network:
    """A dense network. It ends in logits, or in values for regression."""

    sizes: tuple[int, ...]  # the inputs, each hidden layer, the outputs
    activations: tuple[Activation, ...]  # one for each hidden layer
    loss: Loss

    @property
    def layers(self) -> list[Layer]:
        pairs = zip(pairwise(self.sizes), (*self.activations, None), strict=True)
        return [Layer(number, *shape, kind) for number, (shape, kind) in enumerate(pairs)]


@dataclass(frozen=True)
class Optimizer:
    """An update rule, by PyTorch's formulas. The learning rate arrives with each step."""

    name: OptimizerName
    momentum: float = 0.9
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def __post_init__(self) -> None:
        # A momentum of 0 is plain descent, for which neither framework keeps a velocity.
        if self.name == "momentum" and self.momentum == 0:
            object.__setattr__(self, "name", "sgd")

    @property
    def moments(self) -> tuple[str, ...]:
        """The names of the running values that the rule keeps for each weight."""
        return MOMENTS[self.name]


@dataclass(frozen=True)
class Spec:
    """All that a trainer is built from, so one trainer serves any seed, rate or batch size."""

    network: Network
    optimizer: Optimizer
    precision: Precision = "float64"


@dataclass(frozen=True)
class Schedule:
    """All that the plan is drawn from."""

    epochs: int
    batch_size: int | None  # None: all rows
    rate: float
    shuffle: bool = True
    seed: int = 0
