"""Cutting two graphs into layers of the same size, where one fuses what the other keeps apart."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from lockstep.check.graph import layers
from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.simplify import add_value, as_operation, operation, rewrite
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.alignment.sequences import is_called_in_loop, join_steps, read_backwards
from lockstep.check.ports.causes import attention

SEARCH_DEPTH = 7  # operations between a fused layer and the point at which its output is cut up


def reconcile(a: Graph, b: Graph) -> tuple[Graph, Graph]:
    for step in (join_steps, read_backwards):
        a, b = step(b, a), step(a, b)
    for rule in (_split_fused, _split_into_heads, _split_gru_biases, _unroll, _expose_weights):
        a, b = (rewrite(one, partial(rule, other)) for one, other in ((a, b), (b, a)))
    for graph in (a, b):
        _label_projections(graph)
    return a, b


def _label_projections(graph: Graph) -> None:
    """Note which dense layers give a query (0), a key (1) and a value (2), to try those first."""
    for node in (node for node in graph.nodes if node.kind == "softmax"):
        before = graph.layers_before(node.inputs)
        if len(before) != 2 or any(each.kind != "dense" for each in before):
            continue
        later = (each for each in graph.nodes[graph.positions[node] + 1 :] if not each.is_layer)
        sources = (graph.layers_before(each.inputs) for each in islice(later, SEARCH_DEPTH))
        with_value = next((each for each in sources if {*each} > {*before}), [])
        for query, key in (before, before[::-1]):
            if attention.has_scores_of(graph, node, query, key):
                value = [each for each in with_value if each not in before][:1]
                for part, layer in enumerate([query, key, *value]):
                    layer.settings = layer.settings | {"part": part}


def _dense_shapes(graph: Graph) -> Counter[tuple[int, ...]]:
    linear = (node for node in graph.nodes if node.family == "linear")
    return Counter(node.weights["kernel"].shape[-2:] for node in linear)


def _split_fused(other: Graph, graph: Graph, node: Node) -> list[Node] | None:
    """Split a dense layer that gives, for example, the query, the key and the value at once."""
    if node.kind != "dense" or not (parts := _parts(graph, node)):
        return None
    shape = node.weights["kernel"].shape
    twins = (n for n in other.nodes if n.kind == "dense" and n.weights["kernel"].shape == shape)
    is_left_over = _dense_shapes(graph)[shape] > _dense_shapes(other)[shape]
    if not (is_left_over or any(_parts(other, twin) for twin in twins)):
        return None
    return _split(graph, node, parts)


def _parts(graph: Graph, node: Node) -> list[Tensor] | None:
    """Return the features of each piece that a layer's output is cut into, if it is cut up."""
    output = graph.values[node.outputs[0]]
    width, parts, values = output.shape[-1], {}, node.outputs
    for _ in range(SEARCH_DEPTH):
        consumers = [each for value in values for each in graph.consumers.get(value, [])]
        values = []
        for value in (v for each in consumers if not each.is_layer for v in each.outputs):
            piece = graph.values[value]
            if piece.size == output.size and np.isin(piece.flat[:3], output).all():
                values.append(value)
            elif 0 < piece.size < output.size and piece.size * width % output.size == 0:
                is_in_piece = np.isin(output.reshape(-1, width)[:8], piece).all(axis=0)
                if is_in_piece.sum() == piece.size * width // output.size:
                    parts[int(is_in_piece.argmax())] = np.flatnonzero(is_in_piece)
    found = [parts[first] for first in sorted(parts)]
    is_partition = found and np.array_equal(np.sort(np.concatenate(found)), np.arange(width))
    return found if is_partition else None


def _split_into_heads(other: Graph, graph: Graph, node: Node) -> list[Node] | None:
    """Split a projection into heads, if the other model has a dense layer for each head."""
    if node.kind != "dense":
        return None
    (inputs, width), theirs = node.weights["kernel"].shape, _dense_shapes(other)
    own = _dense_shapes(graph)
    if theirs[inputs, width] >= own[inputs, width] or not _feeds_attention(graph, node):
        return None
    for heads in range(2, width + 1):
        shape = (inputs, width // heads)
        if width % heads == 0 and theirs[shape] >= own[shape] + 3 * heads:
            return _split(graph, node, np.split(np.arange(width), heads))
    return None


def _feeds_attention(graph: Graph, node: Node) -> bool:
    """Return whether a layer's output meets a softmax's before the next layer, or goes into one."""
    for later in graph.nodes[graph.positions[node] + 1 :]:
        if later.is_layer and node in graph.layers_before(later.inputs):
            outputs = {
                value for each in graph.layers_before(later.inputs) for value in each.outputs
            }
            between = graph.ancestors(later.inputs, stop=outputs)
            return any(each.kind == "softmax" for each in between)
    return False


def _split(graph: Graph, node: Node, parts: list[Tensor]) -> list[Node]:
    output, order = graph.values[node.outputs[0]], np.argsort(np.concatenate(parts))
    pieces = [
        replace(
            node,
            outputs=[add_value(graph, output[..., features])],
            weights={role: view.take(features, -1) for role, view in node.weights.items()},
            settings={"part": number},
        )
        for number, features in enumerate(parts)
    ]
    values = [piece.outputs[0] for piece in pieces]
    joined = operation(node, lambda *x: np.concatenate(x, -1)[..., order], values, node.outputs[0])
    return [*pieces, joined]


def _split_gru_biases(other: Graph, graph: Graph, node: Node) -> list[Node] | None:
    """Beside Flax, keep the candidate's biases apart. Only the gates' can be added together."""
    if node.kind != "gru" or "flax" not in (graph.framework, other.framework):
        return None
    weights, units = dict(node.weights), node.weights["recurrent_kernel"].shape[0]
    for role, candidate in layers.CANDIDATE_BIASES.items():
        if whole := weights.get(role):
            weights[role] = whole.take(range(2 * units), 0)
            weights[candidate] = whole.take(range(2 * units, 3 * units), 0)
    return [replace(node, weights=weights)]


def _unroll(other: Graph, graph: Graph, node: Node) -> list[Node] | None:
    """Split a recurrent layer into its steps, if either model calls such a layer in a loop."""
    if node.family != "recurrent" or not is_called_in_loop(node, graph, other):
        return None
    x, mask = graph.values[node.inputs[0]], node.settings["mask"]
    if x.shape[1] == 1:
        return None
    weights = {role: view.read(graph.weights) for role, view in node.weights.items()}
    nodes, states, sequence = [], node.inputs[1:], {}
    for t in range(x.shape[1])[:: -1 if node.settings["reverse"] else 1]:
        settings = node.settings | {
            "reverse": False,
            "mask": None if mask is None else mask[:, [t]],
        }
        inputs = [add_value(graph, x[:, [t]]), *states]
        arrays = layers.compute(node.kind, settings, weights, [graph.values[v] for v in inputs])
        sequence[t], *states = outputs = [add_value(graph, array) for array in arrays]
        nodes.append(
            operation(node, partial(np.take, indices=[t], axis=1), node.inputs[:1], inputs[0])
        )
        nodes.append(replace(node, inputs=inputs, outputs=outputs, settings=settings))
    nodes += [
        operation(node, lambda x: x, [s], v) for s, v in zip(states, node.outputs[1:], strict=True)
    ]
    in_order = [sequence[t] for t in sorted(sequence)]
    return [*nodes, operation(node, lambda *x: np.concatenate(x, 1), in_order, node.outputs[0])]


def _expose_weights(other: Graph, graph: Graph, node: Node) -> list[Node] | None:
    """Treat a layer's weights as bare parameters, if that is how the other model has them."""
    if not node.main_weight:
        return None
    size = node.main_weight.size
    has_counterpart = any(
        each.family == node.family and each.main_weight and each.main_weight.size == size
        for each in other.nodes
    )
    sizes = Counter(view.size for view in node.weights.values())
    is_bare_there = sizes <= Counter(view.size for view in other.parameters.values())
    return as_operation(graph, node) if is_bare_there and not has_counterpart else None
