"""Running someone's own version of a layer, so that its mistakes are found at that layer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lockstep_spec import Array, Network, Node
from scratch_impl.base import NOT_NEEDED, Context, Layer
from scratch_impl.network import BUILDERS, Builders


class Swapped(Layer):
    """Passes copies to and from a layer, and checks the shapes of its results.

    The layer may then change its arrays in place, which would otherwise reach its neighbours.
    """

    def __init__(self, build: Callable[..., Layer], node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.layer = build(node, context)

    def forward(self, x: Array) -> Array:
        self.input_shape = x.shape
        return self._checked(self.layer.forward(x.copy()), self._output_shape(x), "forward()")

    def backward(self, d_output: Array) -> Array:
        self.layer.reads_data = self.reads_data
        d_x = self.layer.backward(d_output.copy())
        for name in (name.partition(".")[2] for name in self.node.parameters):
            gradient, shape = self.layer.gradients.get(name), self.weights[name].shape
            self.gradients[name] = self._checked(gradient, shape, f'gradients["{name}"]')
        return NOT_NEEDED if self.reads_data else self._checked(d_x, self.input_shape, "backward()")

    def predict(self, x: Array) -> Array:
        return self._checked(self.layer.predict(x.copy()), self._output_shape(x), "predict()")

    def _output_shape(self, x: Array) -> tuple[int, ...]:
        before, after = self.node.input, self.node.output
        if after.kind == "sequence":
            return (len(self.context.texts.rows), after.features)
        if before.kind == "sequence":
            return (self.context.texts.count, *after.axes)
        return (*x.shape[: -len(before.axes)], *after.axes)

    def _checked(self, result: Any, shape: tuple[int, ...], source: str) -> Array:
        if result is None or np.shape(result) != shape:
            found = "nothing" if result is None else f"the shape {np.shape(result)}"
            raise ValueError(
                f"In {self.node.name}, {source} of {type(self.layer).__name__} should give an "
                f"array of the shape {shape}, but gives {found}."
            )
        return np.array(result)


def with_swapped_layers(builders: Builders, network: Network) -> Builders:
    """Return the builders, with `Swapped` around each one that is not in `BUILDERS`."""
    swapped = [spec for spec, build in builders.items() if build is not BUILDERS.get(spec)]
    for spec in swapped:
        if not network.nodes_of(spec):
            print(f"This network has no {spec.type} layer, so your version of it is not compared.")
    return builders | {spec: partial(Swapped, builders[spec]) for spec in swapped}
