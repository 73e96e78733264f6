"""The two models as rows of layers, side by side."""

import re
from itertools import groupby, zip_longest

from lockstep.check.graph.graph import Graph, Node
from lockstep.check.ports.alignment.pairing import attention_role
from lockstep.check.ports.causes import layer_causes, steps
from lockstep.check.ports.causes.identify import identify
from lockstep.check.ports.matching.difference import Difference
from lockstep.check.ports.matching.state import State
from lockstep.check.report import Cell, Row

MAX_SIZE = 100_000  # Operations on larger tensors keep the framework's name, which takes no time.


def outline(state: State, differences: list[Difference]) -> list[Row]:
    """Return the rows in B's order. Each cell is marked with the worst difference that it has."""
    kinds: dict[Node, str] = {}
    for each in sorted(differences, key=lambda each: each.finding.kind, reverse=True):
        kind = "not checked" if each.topic == "unpaired" else each.finding.kind
        kinds |= dict.fromkeys(each.in_a + each.in_b, kind)
    a, b = _Column(state.a, kinds), _Column(state.b, kinds)
    rows: list[Row] = []
    for layer in (node for node in state.b.nodes if node in state.partners):
        partner = state.partners[layer]
        rows += map(Row._make, zip_longest(a.cells_to(partner.inputs), b.cells_to(layer.inputs)))
        rows.append(Row(a.cell([partner]), b.cell([layer])))
    ends = zip_longest(a.cells_to(state.a.outputs), b.cells_to(state.b.outputs))
    return [*rows, *map(Row._make, ends)]


class _Column:
    """Turns the nodes of one model into cells, and each of them only once."""

    def __init__(self, graph: Graph, kinds: dict[Node, str]) -> None:
        self.graph, self.kinds = graph, kinds
        self.shown: set[int] = set()

    def cells_to(self, values: list[int]) -> list[Cell]:
        """Return a cell for each of the user's layers or lines that leads to these values."""
        nodes = self.graph.ancestors(values, stop=self.shown)
        self.shown.update(value for node in nodes for value in node.outputs)
        nodes = [n for n in nodes if n.outputs[0] in self.graph.activations and not n.only_moves]
        runs = groupby(nodes, lambda n: n if n.is_layer else (n.layer, n.is_whole_layer or n.place))
        return [self.cell(list(run)) for _, run in runs]

    def cell(self, nodes: list[Node]) -> Cell:
        self.shown.update(nodes[-1].outputs)
        kind = min((self.kinds[node] for node in nodes if node in self.kinds), default=None)
        return Cell(nodes[0].name, self._describe(nodes), nodes[0].place, kind)

    def _describe(self, nodes: list[Node]) -> str:
        first, values = nodes[0], self.graph.values
        if first.is_layer:
            text = layer_causes.describe(first).partition(" ")[2]
            role = attention_role(first) if "attention" in first.layer_type.lower() else None
            return text if role is None else f"{('query', 'key', 'value')[role]}: {text}"
        if first.kind == "dropout" and not nodes[1:]:
            return f"dropout of {first.settings['rate']:g}"
        if any(node.kind == "softmax" and values[node.inputs[0]].ndim > 2 for node in nodes[1:]):
            return "attention"
        source = max(first.inputs, key=self.graph.activations.__contains__)
        x, y = values[source], values[nodes[-1].outputs[0]]

        if (
            x.size < MAX_SIZE
            and (step := identify(x, y, [], nodes))
            and step.kind != "add_constant"
        ):
            return steps.describe(step)
        return ", ".join(dict.fromkeys(re.sub(r"v\d$", "", n.operation.lower()) for n in nodes))
