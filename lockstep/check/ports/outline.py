"""The two models as rows of layers, side by side."""

from itertools import zip_longest

from lockstep.check.graph.graph import Graph, Node
from lockstep.check.ports.difference import Difference
from lockstep.check.ports.operation_causes import BOOKKEEPING
from lockstep.check.ports.state import State
from lockstep.check.report import Cell, Row


def outline(state: State, differences: list[Difference]) -> list[Row]:
    """Return the rows in B's order. Each is marked with the worst difference that it has."""
    kinds: dict[Node, str] = {}
    for each in sorted(differences, key=lambda each: each.finding.kind, reverse=True):
        kind = "not checked" if each.topic == "unpaired" else each.finding.kind
        kinds |= dict.fromkeys(each.in_a + each.in_b, kind)
    shown: set[Node] = set()
    rows = []
    layers = [node for node in state.b.nodes if node in state.partners]
    for layer in [*layers, None]:
        partner = state.partners[layer] if layer else None
        before = [
            _cells(graph, _leading_to(graph, end, shown), kinds)
            for graph, end in ((state.a, partner), (state.b, layer))
        ]
        rows += [Row(*cells) for cells in zip_longest(*before)]
        if layer and partner:
            shown |= {layer, partner}
            rows.append(Row(*_cells(state.a, [partner], kinds), *_cells(state.b, [layer], kinds)))
    return rows


def _leading_to(graph: Graph, end: Node | None, shown: set[Node]) -> list[Node]:
    stop = {value for node in shown for value in node.outputs if graph.producers.get(value) is node}
    nodes = graph.ancestors(end.inputs if end else graph.outputs, stop)
    shown.update(nodes)
    return [node for node in nodes if node.outputs[0] in graph.activations]


def _cells(graph: Graph, nodes: list[Node], kinds: dict[Node, str]) -> list[Cell]:
    """Return a cell for each layer, and one for each run of operations in the same place."""
    runs: list[list[Node]] = []
    for node in nodes:
        if node.operation.lower() in BOOKKEEPING:
            continue
        previous = runs[-1][-1] if runs else None
        if previous and not (node.is_layer or previous.is_layer) and previous.layer == node.layer:
            runs[-1].append(node)
        else:
            runs.append([node])
    return [
        Cell(
            run[0].name,
            ", ".join(dict.fromkeys(node.operation.lower() for node in run)),
            graph.values[run[-1].outputs[0]].shape[1:],
            run[0].place,
            min((kinds[node] for node in run if node in kinds), default=None),
        )
        for run in runs
    ]
