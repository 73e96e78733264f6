"""A framework's layers, one after another, as the layers of a recipe."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lockstep.check.formulas import NATURAL_OUTPUTS
from lockstep.check.network import Key
from lockstep.check.recipe import GROWS_EVENLY, Layer, Recipe


class Chain:
    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.variables: dict[Key, Any] = {}  # the framework's own
        self.not_checked: list[str] = []
        self.input_dropout, self.gives = 0.0, "values"

    def dense(self, shape: Sequence[int], weight: Any, bias: Any) -> None:
        inputs, outputs = shape
        self.layers.append(Layer(inputs, outputs, has_bias=bias is not None, order=()))
        self._keep(weight=weight, bias=bias)

    def activation(self, label: str, name: str, **settings: float) -> None:
        if name == "log_softmax":
            name, self.gives = "softmax", "logarithms"
        # A search will tell whether the output's is really applied twice.
        is_repeated = self.layers and name == self.layers[-1].activation in NATURAL_OUTPUTS.values()
        if name != "linear" and not is_repeated:
            self._add(label, "activation", activation=name, **settings)

    def norm(self, label: str, variables: dict[str, Any], **settings: Any) -> None:
        learns = variables["norm_weight"] is not None
        if learns != (variables["norm_bias"] is not None):
            self.not_checked.append(f"{label}, which has only one of a weight and a bias")
        elif self._add(label, "norm", norm_learns=learns, **settings):
            self._keep(**variables)

    def dropout(self, label: str, share: float, mode: str | None = None) -> None:
        if share and self.layers:
            self._add(label, "dropout", dropout=share, dropout_mode=mode)
        elif share:
            self.input_dropout = share

    def set(self, number: int = -1, **settings: Any) -> None:
        self.layers[number] = replace(self.layers[number], **settings)

    def recipe(self, **settings: Any) -> Recipe:
        """A network that ends in logits is the same as one that ends in its loss's activation."""
        natural, last = NATURAL_OUTPUTS.get(settings["loss"]), self.layers[-1]
        if natural and last.activation == "linear":
            self.set(activation=natural)
            self.gives = "logits"
        if "activation" in last.order[:-1]:
            self.not_checked.append(f"the {last.order[-1]} after the last activation")
        layers = tuple(replace(layer, order=_usual_order(layer)) for layer in self.layers)
        return Recipe(layers, gives=self.gives, input_dropout=self.input_dropout, **settings)

    def _add(self, label: str, part: str, **settings: Any) -> bool:
        if not self.layers or part in self.layers[-1].order:
            self.not_checked.append(f"{label}, which has no dense layer of its own before it")
            return False
        self.set(order=(*self.layers[-1].order, part), **settings)
        return True

    def _keep(self, **variables: Any) -> None:
        number = len(self.layers) - 1
        self.variables |= {(number, k): v for k, v in variables.items() if v is not None}


def _usual_order(layer: Layer) -> tuple[str, ...]:
    order = " ".join(layer.order if "activation" in layer.order else (*layer.order, "activation"))
    if layer.activation in GROWS_EVENLY:  # so dropout does the same before and after it
        order = order.replace("dropout activation", "activation dropout")
    return tuple(order.split())
