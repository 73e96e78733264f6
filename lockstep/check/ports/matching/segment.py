"""The stretch of one model between a value and the last values that the other model has too."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import NamedTuple

from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.views import Tensor, View
from lockstep.check.ports.matching.difference import Difference
from lockstep.check.ports.matching.state import State
from lockstep.check.report import Finding


@dataclass(frozen=True, eq=False)
class Segment:
    graph: Graph
    get: Callable[[int], Tensor | None]
    end: int
    nodes: list[Node]  # those that depend on the model's input
    sources: list[int]  # the matched values that they start from, or else `end` itself
    extra_layers: list[Node]  # layers without a partner
    extra_parameters: list[View]  # bare parameters without one

    @property
    def depths(self) -> dict[int, int]:
        """Each value with the number of operations up to it. The sources have 0."""
        later = {value: at for at, node in enumerate(self.nodes, 1) for value in node.outputs}
        return dict.fromkeys(self.sources, 0) | later

    @property
    def meeting_points(self) -> dict[int, int]:
        """The depths of the values at which the models could agree again: past any extra layer."""
        depths = self.depths
        last = max((depths.get(node.outputs[0], 0) for node in self.extra_layers), default=0)
        # TensorFlow repeats by tiling a new axis, and has not finished until it has reshaped.
        unfinished = {node.outputs[0] for node in self.nodes[:-1] if node.operation == "Tile"}
        return {v: depth for v, depth in depths.items() if depth >= last and v not in unfinished}

    @property
    def branch_ends(self) -> list[int]:
        """The unmatched values that go into an operation on several tensors, such as a sum."""
        inputs = ([v for v in node.inputs if v in self.graph.activations] for node in self.nodes)
        ends = (value for values in inputs if len(set(values)) > 1 for value in values)
        return [value for value in ends if value not in self.sources]


class Gap(NamedTuple):
    """The stretches of the two models that start from the same values and end in different ones."""

    state: State
    of_a: Segment
    of_b: Segment
    following: Node | None  # the layer of B that the gap leads to

    def difference(
        self, topic: str, cause: str | None, fix: str, kind: str = "bug", node: Node | None = None
    ) -> Difference:
        """Place a finding at a node of B or, if B does nothing here, at the one before."""
        b, of_b = self.state.b, self.of_b
        acting = next((each for each in of_b.nodes if not each.only_moves), None)
        node = node or acting or b.producers.get(of_b.end) or self.following
        finding = Finding("forward", None, cause, kind, f"In {b.name}, {fix}." if cause else fix)
        if node:
            name = b.name_near(node, only_weights=topic.startswith("missing"))
            name = name or (self.following.name if self.following else None)
            finding = finding._replace(layer=name, place=node.place)
        return Difference(topic, finding, tuple(self.of_a.nodes), tuple(of_b.nodes))


def segment_of_a(state: State, end: int) -> Segment:
    linked = state.linked_in_a()
    return _segment(state.a, state.a.values.get, end, state.matched_in_a(), state.settled, linked)


def segment_of_b(state: State, end: int) -> Segment:
    return _segment(state.b, state.get, end, state.matches, state.partners, state.links)


def _segment(
    graph: Graph,
    get: Callable[[int], Tensor | None],
    end: int,
    matched: Container[int],
    paired: Container[Node],
    linked: Container[object],
) -> Segment:
    ancestors = graph.ancestors([end], stop=matched)
    nodes = [node for node in ancestors if node.outputs[0] in graph.activations]
    inputs = dict.fromkeys([*(value for node in ancestors for value in node.inputs), end])
    parameters = {
        graph.parameters[v].key: graph.parameters[v]
        for v in inputs
        if v in graph.parameters and graph.parameters[v].variable not in graph.frozen
    }
    return Segment(
        graph,
        get,
        end,
        nodes,
        sources=[value for value in inputs if value in matched],
        extra_layers=[node for node in ancestors if node.weights and node not in paired],
        extra_parameters=[view for key, view in parameters.items() if key not in linked],
    )
