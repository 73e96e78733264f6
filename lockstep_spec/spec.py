"""What to train: a `Spec` defines the computation of a step."""

from dataclasses import dataclass
from typing import Literal

from lockstep_spec.network import Network

OptimizerName = Literal["sgd", "momentum", "nesterov", "adam", "adamw", "rmsprop"]
Precision = Literal["float64", "float32"]

# Each optimizer's state. It is compared too, so all follow scratch_impl/optimizers.py's convention.
MOMENTS: dict[OptimizerName, tuple[str, ...]] = {
    "sgd": (),
    "momentum": ("velocity",),
    "nesterov": ("velocity",),
    "adam": ("mean", "square"),
    "adamw": ("mean", "square"),
    "rmsprop": ("square",),
}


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

    def changed(self, names: dict[str, str]) -> dict[str, float]:
        """Return those of these settings that differ from their defaults, under their new names."""
        return {new: getattr(self, old) for old, new in names.items() if not self.is_default(old)}


@dataclass(frozen=True)
class Spec:
    """Everything that a trainer is built from. One trainer serves any seed, rate or batch size.

    A step's loss is the mean over its rows of class weight * loss, plus the penalty
    l1 * sum(|w|) + l2 * sum(w^2) over the weights in `network.penalised`.
    """

    network: Network
    optimizer: Optimizer
    precision: Precision = "float64"
    l1: float = 0.0
    l2: float = 0.0
    class_weights: tuple[float, ...] | None = None

    @property
    def input_dtype(self) -> str:
        """Return the dtype of a batch's inputs. Tokens are whole numbers in any precision."""
        return "int64" if self.network.input.kind == "tokens" else self.precision
