"""A recipe says exactly what a network computes, mistakes included.

A field that is None by default names a variation from the catalogue.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

ADAPTIVE = ("rmsprop", "adam")  # a factor on the gradient barely changes their steps
GROWS_EVENLY = ("linear", "relu", "leaky_relu")  # f(c * z) = c * f(z), for c >= 0
PHASES = ("forward", "loss", "gradient", "update")
# The fields of each phase. Any other belongs to the update.
FIELDS = {
    "forward": "gives inputs outputs activation leak alpha has_bias order dropout input_dropout "
    "norm norm_eps norm_momentum norm_learns product squash running_variance norm_mode "
    "dropout_mode",
    "loss": "loss delta smoothing class_weights scale error guarding guard divisor l1 l2 l2_bias "
    "penalty_divisor",
    "gradient": "slope back bias_gradient weight_factor bias_factor",
}


@dataclass(frozen=True)
class Layer:
    """A dense layer, and what follows it."""

    inputs: int
    outputs: int
    activation: str = "linear"
    leak: float = 0.01  # of leaky_relu
    alpha: float = 1.0  # of elu
    has_bias: bool = True
    order: tuple[str, ...] = ("activation",)  # with "norm" and "dropout", if it has them
    dropout: float = 0.0  # only ever compared, since no two frameworks draw the same masks
    norm: str = "none"
    norm_eps: float = 1e-5
    norm_momentum: float = 0.1  # the new value's share
    norm_learns: bool = True  # it has a weight and a bias
    # What is added to a gradient, times the sign of the weight or times the weight.
    l1: float = 0.0
    l2: float = 0.0
    l2_bias: float = 0.0
    # The share by which a step shrinks a tensor, over the rate.
    decay: float = 0.0
    decay_bias: float = 0.0
    weight_factor: float = 1.0  # on its gradient
    bias_factor: float = 1.0

    product: str | None = None
    slope: str | None = None
    back: str | None = None
    bias_gradient: str | None = None
    running_variance: str | None = None
    norm_mode: str | None = None
    dropout_mode: str | None = None


@dataclass(frozen=True)
class ReferenceConfig:
    layers: tuple[Layer, ...]
    loss: str
    optimizer: str  # AdamW is "adam", with a decay
    lr: float
    gives: str = "values"  # what it predicts: or "logits", or "logarithms" of probabilities
    input_dropout: float = 0.0
    delta: float = 1.0  # of huber
    smoothing: float = 0.0
    class_weights: tuple[float, ...] = ()
    scale: float = 1.0  # on the loss
    schedule: tuple[float, ...] = ()  # on the rate, in the first steps
    momentum: float = 0.9
    beta1: float = 0.9
    beta2: float = 0.999
    rho: float = 0.99
    eps: float = 1e-8
    limit: float = 0.0  # of clipping
    penalises_last: bool = False  # after any clipping, as PyTorch's weight_decay does
    guard: float = 0.0  # how far probabilities are kept from 0 and 1

    squash: str | None = None
    error: str | None = None
    guarding: str | None = None
    divisor: str | None = None
    penalty_divisor: str | None = None
    batching: str | None = None
    clipping: str | None = None
    velocity: str | None = None
    root: str | None = None
    correction: str | None = None
    clock: str | None = None

    @property
    def sizes(self) -> list[int]:
        return [self.layers[0].inputs, *(layer.outputs for layer in self.layers)]

    @property
    def is_adaptive(self) -> bool:
        return self.optimizer in ADAPTIVE

    def get(self, name: str, layers: Iterable[int] = ()) -> Any:
        return getattr(next((self.layers[number] for number in layers), self), name)

    def but(self, *changes: "Change") -> "ReferenceConfig":
        recipe = self
        for name, value, numbers in changes:
            if numbers:
                layers = tuple(
                    replace(layer, **{name: value}) if number in numbers else layer
                    for number, layer in enumerate(recipe.layers)
                )
                recipe = replace(recipe, layers=layers)
            else:
                recipe = replace(recipe, **{name: value})
        return recipe


class Change(NamedTuple):
    name: str  # of a field
    value: Any
    layers: tuple[int, ...] = ()  # none for a field of the recipe itself


def phase_of(name: str) -> str:
    return next((phase for phase in FIELDS if name in FIELDS[phase].split()), "update")


def changes(old: ReferenceConfig, new: ReferenceConfig) -> list[Change]:
    """Of recipes with equally many layers. The same change in several layers is one."""
    found = [
        Change(name, value)
        for name, value in vars(new).items()
        if name != "layers" and value != getattr(old, name)
    ]
    alike: dict[tuple[str, Any, Any], list[int]] = {}
    for number, (before, after) in enumerate(zip(old.layers, new.layers, strict=True)):
        for name, value in vars(after).items() if before != after else ():
            if value != getattr(before, name):
                alike.setdefault((name, value, getattr(before, name)), []).append(number)
    return found + [Change(name, value, tuple(at)) for (name, value, _), at in alike.items()]


def undone(recipe: ReferenceConfig, change: Change, old: ReferenceConfig) -> ReferenceConfig:
    return recipe.but(change._replace(value=old.get(change.name, change.layers)))


def standard(recipe: ReferenceConfig) -> ReferenceConfig:
    """Without any variation."""
    every = tuple(range(len(recipe.layers)))
    own = [Change(each.name, None) for each in fields(ReferenceConfig) if each.default is None]
    of_layers = [Change(each.name, None, every) for each in fields(Layer) if each.default is None]
    return recipe.but(*own, *of_layers)
