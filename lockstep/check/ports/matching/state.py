"""One way of pairing model B with model A, as far as B has been followed."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lockstep.check.graph import layers
from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.links import Link, OutputPair, Surplus
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.matching.concatenation import channel_order
from lockstep.check.ports.matching.difference import Difference, are_opposite
from lockstep.check.ports.matching.layouts import Layout, Match, Shape, ValueIndex, is_permutation

Key = tuple[str, int]  # see `View.key`
# A reading of the two models costs 1 for each difference with a known cause, and otherwise:
UNEXPLAINED_COST = 1.8
FURTHER_LAYER_COST = 0.5  # for each layer after the first, in a block that only one model has
REPEAT_COST = 0.2
REARRANGING_STEPS = 6  # how far back the earlier shapes of a tensor are looked up


class Setup(NamedTuple):
    """What a layer of B is computed with."""

    settings: dict[str, Any]
    weights: dict[str, Tensor]
    x: Tensor | None = None  # an input to use in the place of its own
    initial_state: list[Tensor] | None = None  # and likewise for a recurrent layer's state


@dataclass(eq=False)
class State:
    """B is computed again, node by node, with A's weights.

    Each value that equals one of A's is replaced by A's, so that neither round-off nor a
    difference that has been reported reaches the later nodes.
    """

    a: Graph
    b: Graph
    index: ValueIndex
    values: dict[int, Tensor] = field(default_factory=dict)  # B's, without those that failed
    matches: dict[int, Match] = field(default_factory=dict)
    orders: list[Tensor] = field(default_factory=list)  # see `ValueIndex.layout`
    partners: dict[Node, Node] = field(default_factory=dict)  # A's layer for each layer of B
    settled: set[Node] = field(default_factory=set)  # A's layers that are paired or reported
    setups: dict[Node, Setup] = field(default_factory=dict)
    corrections: dict[Node, dict[str, Any]] = field(default_factory=dict)  # see `pairing.py`
    links: dict[Key, Link] = field(default_factory=dict)  # by B's weight
    # Pairs of A's values that stand for each other, since a reported difference lies between them.
    equivalents: list[tuple[int, int]] = field(default_factory=list)
    surplus: list[Surplus] = field(default_factory=list)
    outputs: list[OutputPair] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cost: float = 0.0
    rank: int = 0  # how many choices were taken over likelier ones

    def fork(self) -> "State":
        forked = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | list | set):
                setattr(forked, name, copy(value))
        return forked

    def report(self, difference: Difference, cost: float = 1.0) -> None:
        """A cause costs little if it has been reported, or is the other half of one."""
        is_repeat = any(each.finding.fix == difference.finding.fix for each in self.differences)
        is_repeat |= any(are_opposite(each, difference) for each in self.differences[-3:])
        self.differences.append(difference)
        self.cost += cost * (REPEAT_COST if is_repeat and difference.finding.cause else 1)

    def get(self, value: int) -> Tensor | None:
        """Return a value of B. Constants and parameters that aren't paired are as B traced them."""
        if value in self.values or value in self.b.activations:
            return self.values.get(value)
        return self.b.values[value]

    def run(self, node: Node, match: bool = True) -> None:
        """Compute a node of B, and look for its outputs in A."""
        for value in node.outputs:
            self.values.pop(value, None)
            self.matches.pop(value, None)
        for value, array in zip(node.outputs, self._compute(node), strict=False):
            self.values[value] = array
            if match and value in self.b.activations:
                self.match(value)
        if match and node.kind == "concat" and node.outputs[0] in self.values.keys() - self.matches:
            self._learn_order(node)

    def _learn_order(self, node: Node) -> None:
        if (order := channel_order(self, node)) is not None:
            self.orders.append(order)
            self.match(node.outputs[0])
            note = (
                f"{self.b.name} concatenates in another order than {self.a.name}. The next weights "
                "can make up for that, and convert reorders them."
            )
            self.notes += [note] * (note not in self.notes)

    def _compute(self, node: Node) -> list[Tensor]:
        inputs = [array for value in node.inputs if (array := self.get(value)) is not None]
        if len(inputs) < len(node.inputs):
            return []
        try:
            if node.run:
                return node.run(*inputs)
            settings, weights, x, states = self.setups.get(node) or self.own_setup(node)
            inputs = [inputs[0] if x is None else x, *(inputs[1:] if states is None else states)]
            return layers.compute(node.kind, settings, weights, inputs)
        except Exception:  # A's tensors may have shapes that this part of B was not written for.
            return []

    def own_setup(self, node: Node) -> Setup:
        roles = {role: view.read(self.b.weights) for role, view in node.weights.items()}
        return Setup(node.settings, roles)

    def match(self, value: int) -> None:
        array = self.values[value]
        if found := self.index.find(array, self.orders, self.earlier_shapes(value)):
            self.matches[value] = found
            self.values[value] = found.layout.apply(self.a.values[found.value])
        if is_permutation(array):  # B may sort its batch by length.
            self.orders.append(array)

    def carry_on_from(self, value: int, array: Tensor) -> None:
        """Give a value of B the numbers of A."""
        self.values[value] = array
        self.matches.pop(value, None)
        self.match(value)

    def note_equivalent(self, value: int, value_of_a: int) -> None:
        """Note that a matched value of B is taken for another of A's, to get past a difference."""
        if found := self.matches.get(value):
            self.equivalents += [(found.value, value_of_a), (value_of_a, found.value)]

    def layout(self, value_of_a: int, value_of_b: int) -> Layout | None:
        """Return how a value of A becomes a value of B, if they have the same numbers."""
        found = self.matches.get(value_of_b)
        if found and found.value == value_of_a:
            return found.layout
        if not (found and value_of_a in self.index.groups[found.value]):
            return None
        shapes = self.earlier_shapes(value_of_b)
        return self.index.layout(value_of_a, self.values[value_of_b], self.orders, shapes)

    def earlier_shapes(self, value: int) -> list[Shape]:
        size, shapes = self.values[value].size, []
        for _ in range(REARRANGING_STEPS):
            if (array := self.values.get(value)) is None or array.size != size:
                break
            shapes.append(array.shape)
            if not (node := self.b.producers.get(value)):
                break
            value = node.inputs[0]
        return shapes

    def matched_in_a(self) -> set[int]:
        return {
            value for found in self.matches.values() for value in self.index.groups[found.value]
        }

    def linked_in_a(self) -> set[Key]:
        return {term.view.key for link in self.links.values() for term in link.a}
