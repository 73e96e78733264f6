"""The nodes and values of a traced forward pass."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from lockstep.check.graph.views import Tensor, View, Weights

NORMS = ("batch_norm", "layer_norm", "group_norm", "rms_norm")
RECURRENT = ("rnn", "lstm", "gru")
MOVES = {  # operations that only rearrange or convert a tensor, in lower case
    *("reshape", "transpose", "permute", "view", "flatten", "unflatten", "contiguous"),
    *("movedim", "squeeze", "unsqueeze", "expanddims", "identity", "clone", "cast", "to", "t"),
}
LAYERS = ("dense", "conv", "conv_transpose", "embedding", *NORMS, *RECURRENT)


@dataclass(eq=False)
class Node:
    """One operation. Its inputs and outputs are keys of `Graph.values`.

    A node of one of the `LAYERS` kinds is described completely by its settings and weights, and
    has its features on the last axis. Any other node is known only through `run`. Of those, the
    kinds "dropout", "softmax" and "concat" are told apart, and the rest are "operation".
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
    layer_type: str = ""  # the class of `layer`
    constants: tuple[float, ...] = ()  # the numbers among its arguments

    @property
    def is_layer(self) -> bool:
        return self.kind in LAYERS

    @property
    def only_moves(self) -> bool:
        """Whether it computes nothing, so that messages can leave it out."""
        is_joined_alone = self.kind == "concat" and len(self.inputs) == 1
        return self.operation.lower() in MOVES or is_joined_alone

    @property
    def family(self) -> str:
        """Layers of one family can stand in each other's place."""
        if self.kind in ("dense", "conv", "conv_transpose"):
            return "linear"
        return (
            "norm" if self.kind in NORMS else "recurrent" if self.kind in RECURRENT else self.kind
        )

    @property
    def main_weight(self) -> View | None:
        return next(iter(self.weights.values()), None)

    @property
    def name(self) -> str:
        """The layer's name or, if the model itself calls the function, its weight's name."""
        return self.layer or (
            self.main_weight.variable.removesuffix(".weight") if self.main_weight else ""
        )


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
    output_names: list[str | None] = field(default_factory=list)  # their keys, if in a dict
    frozen: set[str] = field(default_factory=set)  # the parameters that are not trainable
    # The random numbers that it draws apart from dropout's: how many "normal" ones, and how often
    # any "other" ones.
    randomness: Counter[str] = field(default_factory=Counter)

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
    def from_inputs(self) -> set[int]:
        """The values that depend on the model's inputs."""
        return self._descendants(set(self.inputs))

    @cached_property
    def activations(self) -> set[int]:
        """The values that are looked for in the other model: all but constants and parameters."""
        layer_inputs = {node.inputs[0] for node in self.nodes if node.is_layer}
        found = self._descendants({*self.inputs, *self.parameters, *layer_inputs})
        return found - (self.parameters.keys() - layer_inputs)

    def _descendants(self, values: set[int]) -> set[int]:
        for node in self.nodes:
            if values.intersection(node.inputs):
                values.update(node.outputs)
        return values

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

    def layers_before(self, values: list[int]) -> list[Node]:
        """Return, in order, the nearest layers that these values come from."""
        nodes = self.ancestors(values, stop=self._layer_outputs)
        sources = {*values, *(value for node in nodes for value in node.inputs)}
        layers = {self.producers[value] for value in sources & self._layer_outputs}
        return sorted(layers, key=self.positions.__getitem__)

    def last_operation(self, values: list[int]) -> str:
        """Return the last operation on the way to these values that does more than move them."""
        nodes = [node for node in self.ancestors(values) if not node.only_moves]
        return nodes[-1].operation if nodes else ""

    def name_near(self, node: Node, only_weights: bool = False) -> str | None:
        """Return the name by which a user finds a node: its own layer's, or the previous one's."""
        if node.is_layer or (node.is_whole_layer and not only_weights):
            return node.name
        before = self.layers_before(node.inputs)
        return before[-1].name if before else node.layer or None

    @cached_property
    def _layer_outputs(self) -> set[int]:
        return {value for node in self.nodes if node.is_layer for value in node.outputs}

    def with_nodes(self, nodes: list[Node]) -> "Graph":
        """Return a graph of those of these nodes that the outputs depend on."""
        nodes = replace(self, nodes=nodes).ancestors(self.outputs, stop=self.parameters)
        used = {*self.inputs, *self.outputs}.union(*(n.inputs + n.outputs for n in nodes))
        values = {value: array for value, array in self.values.items() if value in used}
        parameters = {value: view for value, view in self.parameters.items() if value in used}
        return replace(self, nodes=nodes, values=values, parameters=parameters)

    def portable(self, with_numbers: bool = True) -> "Graph":
        """Return a copy that can be sent to another process, perhaps with its outputs alone."""
        nodes = [replace(node, run=None) for node in self.nodes]
        if with_numbers:
            return replace(self, nodes=nodes)
        outputs = {value: self.values[value] for value in self.outputs}
        return replace(self, nodes=nodes, values=outputs, weights={})
