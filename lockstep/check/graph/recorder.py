"""Collecting a graph while a framework runs a model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from lockstep.check.graph import layers
from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.views import Tensor, View, Weights
from lockstep.check.process.places import current_place


class Scope(NamedTuple):
    """The layer of the user's model that is running."""

    name: str = ""
    created_at: str | None = None
    is_built_in: bool = False
    is_leaf: bool = False
    layer_type: str = ""


class Recorder:
    """Gives each of a framework's tensors a number, and keeps its values as an array."""

    def __init__(self, weights: Weights, to_array: Callable[[Any], Tensor]) -> None:
        self.weights, self.to_array = weights, to_array
        self.nodes: list[Node] = []
        self.values: dict[int, Tensor] = {}
        self.parameters: dict[int, View] = {}
        self.scopes = [Scope()]
        self.randomness = Counter[str]()  # as in a Graph
        self._numbers: dict[int, tuple[Any, int]] = {}  # Holding a tensor keeps its id unique.
        self._activations: set[int] = set()

    def add_input(self, tensor: Any) -> int:
        self._activations.add(value := self.value_of(tensor))
        return value

    def add_variable(self, tensor: Any, name: str) -> None:
        self.parameters[self.bind(tensor, self.add(self.weights[name]))] = self.whole(name)

    def whole(self, variable: str) -> View:
        return View(variable, shape := self.weights[variable].shape, shape)

    def add(self, array: Tensor) -> int:
        self.values[value := len(self.values)] = array
        return value

    def bind(self, tensor: Any, value: int) -> int:
        self._numbers[id(tensor)] = (tensor, value)
        return value

    def value_of(self, tensor: Any) -> int:
        """Return a tensor's number. One that no recorded operation made is a constant."""
        if id(tensor) not in self._numbers:
            self.bind(tensor, self.add(self.to_array(tensor)))
        return self._numbers[id(tensor)][1]

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        self.scopes.append(scope)
        try:
            yield
        finally:
            self.scopes.pop()

    def operation(
        self,
        name: str,
        run: Callable[..., list[Tensor]],
        inputs: Sequence[int],
        outputs: Sequence[Any],
        kind: str = "operation",
        **fields: Any,
    ) -> None:
        """Record an operation that the framework has computed, and `run` computes again."""
        arrays = [self.to_array(tensor) for tensor in outputs]
        values = self._node(kind, name, inputs, arrays, run=run, **fields)
        for tensor, value in zip(outputs, values, strict=True):
            self.bind(tensor, value)
        if len(values) == 1 and not self._activations.intersection(inputs):
            self._note_view(inputs, values[0])

    def apply(self, name: str, function: Callable[..., Tensor], *inputs: int, **fields: Any) -> int:
        """Compute and record a NumPy function."""
        array, kind = function(*map(self.values.get, inputs)), fields.pop("kind", "operation")
        return self._node(kind, name, inputs, [array], run=lambda *x: [function(*x)], **fields)[0]

    def dropout(self, x: int, **settings: Any) -> int:
        return self.apply("dropout", lambda x: x, x, kind="dropout", settings=settings)

    def layer(
        self,
        kind: str,
        inputs: Sequence[int],
        weights: dict[str, View | None],
        settings: dict[str, Any],
        output: Tensor | None = None,
    ) -> list[int]:
        """Record a layer. Its outputs are computed, unless the framework's own is given."""
        views = {role: view for role, view in weights.items() if view}
        if output is None:
            roles = {role: view.read(self.weights) for role, view in views.items()}
            outputs = layers.compute(kind, settings, roles, [self.values[x] for x in inputs])
        else:
            outputs = [output]
        return self._node(kind, kind, inputs, outputs, settings=settings, weights=views)

    def layer_along(
        self,
        axes: Sequence[int],
        kind: str,
        x: Any,
        y: Any,
        weights: dict[str, View | None],
        settings: dict[str, Any],
    ) -> None:
        """Record a layer whose features lie along `axes`. A norm's output may be missing."""
        value, output = self.value_of(x), self.to_array(y)
        shape = (self.values[value] if output is None else output).shape
        axes = [axis % len(shape) for axis in axes]
        if axes == [len(shape) - 1]:
            self.bind(y, self.layer(kind, [value], weights, settings, output)[0])
            return
        last, sizes = range(-len(axes), 0), [shape[axis] for axis in axes]

        def gather(x: Tensor) -> Tensor:
            moved = np.moveaxis(x, axes, last)
            return moved.reshape(*moved.shape[: -len(axes)], -1)

        def scatter(y: Tensor) -> Tensor:
            return np.moveaxis(y.reshape(*y.shape[:-1], *sizes[:-1], -1), last, axes)

        value = self.apply("transpose", gather, value)
        output = None if output is None else gather(output)
        [value] = self.layer(kind, [value], weights, settings, output)
        self.bind(y, self.apply("transpose", scatter, value))

    def cell(
        self,
        kind: str,
        x: Any,
        states: Sequence[Any],
        new_states: Sequence[Any],
        weights: dict[str, View | None],
        settings: dict[str, Any],
    ) -> None:
        """Record one call of a recurrent cell, as a layer that reads a sequence of one step."""
        step = self.apply("reshape", lambda x: x[:, None], self.value_of(x))
        _, *outputs = self.layer(kind, [step, *map(self.value_of, states)], weights, settings)
        for tensor, value in zip(new_states, outputs, strict=True):
            self.bind(tensor, value)

    def finish(
        self,
        name: str,
        framework: str,
        inputs: list[int],
        outputs: list[Any],
        names: Sequence[str | None] = (),
    ) -> Graph:
        """Return the graph of all that the outputs depend on."""
        values = [self.value_of(tensor) for tensor in outputs]
        graph = Graph(
            name, framework, self.nodes, self.values, inputs, values, self.weights, self.parameters
        )
        graph.output_names, graph.randomness = list(names), self.randomness
        self._numbers.clear()  # The framework's tensors are no longer needed.
        return graph.with_nodes(self.nodes)

    def _node(
        self, kind: str, name: str, inputs: Sequence[int], arrays: list[Tensor], **fields: Any
    ) -> list[int]:
        outputs, scope = [self.add(array) for array in arrays], self.scopes[-1]
        if self._activations.intersection(inputs):
            self._activations.update(outputs)
        place = scope.created_at if scope.is_built_in else None
        place = place or current_place() or scope.created_at
        fields |= {"is_whole_layer": scope.is_leaf, "layer_type": scope.layer_type}
        self.nodes.append(Node(kind, name, scope.name, place, list(inputs), outputs, **fields))
        return outputs

    def _note_view(self, inputs: Sequence[int], value: int) -> None:
        """Treat a variable that was only copied, reshaped or transposed as a variable."""
        sources = [each for each in inputs if each in self.parameters]
        if len(sources) != 1 or not (array := self.values[value]).size:
            return
        for view in _rearrangements(self.parameters[sources[0]], array.shape):
            if np.array_equal(view.read(self.weights), array):
                self.parameters[value] = view
                return


def _rearrangements(view: View, shape: tuple[int, ...]) -> Iterator[View]:
    if view.size == np.prod(shape):
        yield view.reshape(*shape)
    if len(shape) == 2 and view.shape == shape[::-1]:
        yield view.transpose(1, 0)
