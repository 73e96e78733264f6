"""Which weights and outputs of model B stand for which of model A."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lockstep.check.graph.views import Tensor, View, Weights


class Term(NamedTuple):
    view: View
    sign: int = 1


class Mistake(NamedTuple):
    """What B's weight would hold if it were copied without regard to the order of B's features."""

    view: View  # of A
    overlooked: str  # what B does that gives its features another order


@dataclass(frozen=True, eq=False)
class Link:
    """An equation between weights: the sum of B's terms equals the sum of A's.

    Most links have one term on each side. PyTorch's LSTM has two biases for Keras' one, and a bias
    ahead of BatchNorm is subtracted from the running mean. All the views have one shape.
    """

    layer: str  # B's name for it
    place: str | None
    role: str  # such as "kernel", "bias", "scale", "mean" or "parameter"
    a: tuple[Term, ...]
    b: tuple[Term, ...]
    kind: str = "parameter"  # of the layer
    mistakes: tuple[Mistake, ...] = ()


class OutputPair(NamedTuple):
    """`outputs_of_b[b]` corresponds to `outputs_of_a[a].ravel()[indices]`, for the first batch."""

    a: int
    b: int
    indices: Tensor
    activation_of_a: str | None = None  # "softmax", "log_softmax" or "sigmoid", if only A has it
    activation_of_b: str | None = None  # "exp" stands for probabilities beside their logarithms
    axis: int = -1  # of the classes in B's output, for such an activation
    layer: str | None = None  # B's name for the layer that gives the output
    place: str | None = None


class Surplus(NamedTuple):
    """A bias or a scale that only B has, and the value at which it does nothing."""

    layer: str
    view: View
    value: float


@dataclass
class Pairing:
    links: list[Link] = field(default_factory=list)
    outputs: list[OutputPair] = field(default_factory=list)
    surplus: list[Surplus] = field(default_factory=list)


def total(terms: tuple[Term, ...], weights: Mapping[str, Tensor]) -> Tensor:
    first, *others = (term.view.read(weights) for term in terms)
    return sum((t.sign * values for t, values in zip(terms[1:], others, strict=True)), first)


def transfer(pairing: Pairing, weights_of_a: Weights, weights_of_b: Weights) -> Weights:
    """Return the variables of B that are paired, filled with the values of A."""
    views = [term.view for link in pairing.links for term in link.b]
    names = {view.variable for view in views + [each.view for each in pairing.surplus]}
    filled = {name: np.array(weights_of_b[name], order="C") for name in names}
    for _, view, value in pairing.surplus:
        view.write(filled, value)
    for link in pairing.links:
        first, *others = link.b
        first.view.write(filled, total(link.a, weights_of_a))
        for term in others:
            term.view.write(filled, 0.0)
    return filled
