"""The stretch of one model between a value and the last values that the other model has too."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.views import Tensor, View
from lockstep.check.ports.state import State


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
    def values(self) -> list[int]:
        return [*self.sources, *(value for node in self.nodes for value in node.outputs)]

    @property
    def branch_ends(self) -> list[int]:
        """The unmatched values that go into an operation on several tensors, such as a sum."""
        inputs = ([v for v in node.inputs if v in self.graph.activations] for node in self.nodes)
        ends = (value for values in inputs if len(set(values)) > 1 for value in values)
        return [value for value in ends if value not in self.sources]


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
        graph.parameters[v].key: graph.parameters[v] for v in inputs if v in graph.parameters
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


def padded_positions(graph: Graph) -> list[Tensor]:
    """Return the (batch, time) masks that may mark padding, judging by the model's inputs."""
    masks = [~n.settings["mask"] for n in graph.nodes if n.settings.get("mask") is not None]
    for x in (graph.values[value] for value in graph.inputs):
        if x.ndim == 2:
            masks += [x == 0, x == 1] if x.max() <= 1 else [x == 0, x == x[:, -1].min()]
        elif x.ndim == 3:
            masks.append(~x.any(axis=-1))
    return [mask for mask in masks if mask.any() and not mask.all(axis=1).any()]
