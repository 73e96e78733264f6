"""The nodes and values of a traced forward pass."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from lockstep.check.graph.views import Tensor, View, Weights

NORMS = ("batch_norm", "layer_norm", "group_norm", "rms_norm")
RECURRENT = ("rnn", "lstm", "gru")
LAYERS = ("dense", "conv", "conv_transpose", "embedding", *NORMS, *RECURRENT)


@dataclass(eq=False)
class Node:
    """One operation. Its inputs and outputs are keys of `Graph.values`.

    A node of one of the `LAYERS` kinds is described completely by its settings and weights, and
    has its features on the last axis. Any other node is known only through `run`. Of those, the
    kinds "dropout", "softmax", "concat" and "pad" are told apart, and the rest are "operation".
    """

    kind: str
    operation: str  # the framework's name for it
    layer: str  # the user's name for the layer that it is part of. The model itself has ""
    place: str | None
    inputs: list[int]
    outputs: list[int]
    settings: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, View] = field(default_factory=dict)
    run: Callable[..., list[Tensor]] | None = None  # only in the process that traced it
    is_whole_layer: bool = False  # `layer` is built in, and no container of the user's
    constants: tuple[float, ...] = ()  # the numbers among its arguments

    @property
    def is_layer(self) -> bool:
        return self.kind in LAYERS


@dataclass(eq=False)
class Graph:
    """A forward pass, with its nodes in the order in which they ran."""

    name: str  # of the file
    framework: str
    nodes: list[Node]
    values: dict[int, Tensor]
    inputs: list[int]
    outputs: list[int]
    weights: Weights  # as they were during the pass
    parameters: dict[int, View]  # the values that are variables, and are used outside any layer

    @cached_property
    def producers(self) -> dict[int, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    @cached_property
    def consumers(self) -> dict[int, list[Node]]:
        consumers: dict[int, list[Node]] = {value: [] for value in self.values}
        for node in self.nodes:
            for value in dict.fromkeys(node.inputs):
                consumers[value].append(node)
        return consumers

    @cached_property
    def positions(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self.nodes)}

    @cached_property
    def activations(self) -> set[int]:
        """The values that depend on the model's inputs."""
        found = set(self.inputs)
        for node in self.nodes:
            if found.intersection(node.inputs):
                found.update(node.outputs)
        return found

    def ancestors(self, values: Iterable[int], stop: Container[int] = ()) -> list[Node]:
        """Return, in order, the nodes that compute `values` from those in `stop`."""
        found: set[Node] = set()
        waiting = list(values)
        while waiting:
            value = waiting.pop()
            node = self.producers.get(value)
            if node and value not in stop and node not in found:
                found.add(node)
                waiting += node.inputs
        return sorted(found, key=self.positions.__getitem__)

    def portable(self, with_numbers: bool = True) -> "Graph":
        """Return a copy that can be sent to another process, perhaps with its outputs alone."""
        nodes = [replace(node, run=None) for node in self.nodes]
        if with_numbers:
            return replace(self, nodes=nodes)
        outputs = {value: self.values[value] for value in self.outputs}
        return replace(self, nodes=nodes, values=outputs, weights={})
