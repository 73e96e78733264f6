"""Rewriting a graph so that layers that are written out look like the built-in ones.

Every pattern is recognised by its values, so it doesn't matter which functions the user called.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from lockstep.check.graph import layers
from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.tolerance import STEP_TOLERANCE, is_close
from lockstep.check.graph.views import Tensor, View

Rule = Callable[[Graph, Node], list[Node] | None]
NORM_LENGTH = 14  # the most operations that a written-out norm is expected to take


def simplify(graph: Graph) -> Graph:
    for rule in (_product_as_dense, _written_out_norm, _added_bias, _padding, _position_table):
        graph = rewrite(graph, rule)
    return graph


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Put the nodes that a rule returns in the place of the node that gave their last output."""
    replacements = {}
    for node in graph.nodes:
        if new_nodes := rule(graph, node):
            replacements[graph.producers[new_nodes[-1].outputs[0]]] = new_nodes
    return graph.with_nodes([new for old in graph.nodes for new in replacements.get(old, [old])])


def add_value(graph: Graph, array: Tensor) -> int:
    graph.values[value := max(graph.values) + 1] = array
    return value


def operation(like: Node, function: Callable[..., Tensor], inputs: list[int], output: int) -> Node:
    """Return a node without weights that belongs to the same layer as another."""
    fields: dict[str, Any] = {"kind": "operation", "operation": "reshape", "settings": {}}
    fields |= {"inputs": inputs, "outputs": [output], "weights": {}}
    return replace(like, run=lambda *arrays: [function(*arrays)], **fields)


def _layer(like: Node, kind: str, x: int, y: int, weights: Any, settings: Any) -> Node:
    fields = {"inputs": [x], "outputs": [y], "weights": weights, "settings": settings}
    return replace(like, kind=kind, operation=kind, run=None, **fields)


def _operands(graph: Graph, node: Node) -> tuple[list[int], list[View]]:
    """Return the inputs of an operation that depend on the model's input, and its parameters."""
    if node.is_layer or len(node.outputs) != 1:
        return [], []
    activations = [v for v in node.inputs if v in graph.activations and v not in graph.parameters]
    return activations, [graph.parameters[v] for v in node.inputs if v in graph.parameters]


def _product_as_dense(graph: Graph, node: Node) -> list[Node] | None:
    """Recognise `x @ w`, addmm, einsum and the like."""
    activations, views = _operands(graph, node)
    if len(activations) != 1 or not views or len(views[-1].shape) < 2:
        return None
    x, y = graph.values[activations[0]], graph.values[node.outputs[0]]
    for kernel in _as_matrices(views[-1]):
        inputs, outputs = kernel.shape
        if x.size % inputs or x.size // inputs * outputs != y.size:
            continue
        weights = {"kernel": kernel}
        if len(views) == 2 and views[0].size == outputs:
            weights["bias"] = views[0].reshape(-1)
        rows = x.reshape(*_leading_axes(x, inputs), inputs)
        [result] = _compute(graph, "dense", {}, weights, rows)
        if is_close(y, result.reshape(y.shape)):
            first, second = add_value(graph, rows), add_value(graph, y.reshape(result.shape))
            return [
                operation(node, _reshaping(x.shape, rows.shape), activations, first),
                _layer(node, "dense", first, second, weights, {}),
                operation(node, _reshaping(result.shape, y.shape), [second], node.outputs[0]),
            ]
    return None


def _as_matrices(view: View) -> Iterator[View]:
    for axes in range(1, len(view.shape)):
        yield (matrix := view.reshape(int(np.prod(view.shape[:axes])), -1))
        yield matrix.transpose(1, 0)


def _leading_axes(x: Tensor, features: int) -> tuple[int, ...]:
    ends = (end for end in reversed(range(x.ndim)) if np.prod(x.shape[end:]) == features)
    return x.shape[:end] if (end := next(ends, None)) else (x.size // features,)


def _reshaping(old: tuple[int, ...], new: tuple[int, ...]) -> Callable[[Tensor], Tensor]:
    return lambda x: x if old == new else x.reshape(new)


def _compute(graph: Graph, kind: str, settings: Any, views: Any, x: Tensor) -> list[Tensor]:
    roles = {role: view.read(graph.weights) for role, view in views.items()}
    return layers.compute(kind, settings, roles, [x])


def _followers(graph: Graph, value: int, count: int) -> Iterator[Node]:
    """Yield the next operations, for as long as each is the only user of the one before."""
    for _ in range(count):
        consumers = graph.consumers.get(value, [])
        if len(consumers) != 1 or consumers[0].is_layer or value in graph.outputs:
            return
        yield consumers[0]
        value = consumers[0].outputs[0]


def _written_out_norm(graph: Graph, node: Node) -> list[Node] | None:
    """Recognise a layer or RMS norm from the operation that applies its scale."""
    activations, views = _operands(graph, node)
    if not (
        len(activations) == len(views) == 1 and views[0].size == max(views[0].shape, default=0)
    ):
        return None
    weights, shape = {"scale": views[0].reshape(-1)}, graph.values[node.outputs[0]].shape
    after = [node, *_followers(graph, node.outputs[0], 2)]
    earliest = graph.positions[node] - NORM_LENGTH
    outside = {value for each in graph.nodes[: max(earliest, 0)] for value in each.outputs}
    nodes = graph.ancestors(after[-1].outputs, stop=outside)
    sources = {value for each in nodes for value in each.inputs if value in graph.activations}
    every_eps = {0.0, *(c for each in nodes for c in each.constants if 0 < c < 0.1)}
    feature_axes = [axis for axis in (-1, 1) if len(shape) > 1 and shape[axis] == views[0].size]
    for end, source, axis in product(after, sorted(sources), feature_axes):
        x, y = graph.values[source], graph.values[end.outputs[0]]
        if x.shape != shape or y.shape != shape:
            continue
        x, y = np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1)
        if found := _fitting_norm(graph, weights, x, y, every_eps):
            first, second = add_value(graph, x), add_value(graph, y)
            return [
                operation(node, lambda x, a=axis: np.moveaxis(x, a, -1), [source], first),
                _layer(node, found[0], first, second, weights, found[1]),
                operation(node, lambda y, a=axis: np.moveaxis(y, -1, a), [second], end.outputs[0]),
            ]
    return None


def _fitting_norm(
    graph: Graph, weights: dict[str, View], x: Tensor, y: Tensor, every_eps: set[float]
) -> tuple[str, dict[str, Any]] | None:
    """Return the kind and the settings of the norm that comes closest to `y`, if one gives it."""
    if abs(np.median(np.abs(y / weights["scale"].read(graph.weights))) - 0.7) > 0.5:
        return None
    forms: list[tuple[str, dict[str, Any]]] = [("rms_norm", {})]
    for axes in dict.fromkeys([(-1,), *[(1,), tuple(range(1, x.ndim))] * (x.ndim > 2)]):
        forms += [("layer_norm", {"axes": axes, "unbiased": flag}) for flag in (False, True)]
    x, y = (x, y) if x.size < 100_000 else (x[:1], y[:1])

    def error(candidate: tuple[str, dict[str, Any]]) -> float:
        [result] = _compute(graph, *candidate, weights, x.astype(float))
        return float(np.nan_to_num(np.abs(result - y).mean(), nan=np.inf))

    candidates = [
        (kind, settings | {"eps": float(f"{eps:.6g}"), "eps_outside": is_outside})
        for (kind, settings), eps in product(forms, sorted(every_eps - {0}) or [0.0])
        for is_outside in (False, True)
    ]
    best = min(candidates, key=error)
    usual = (best[0], best[1] | {"eps_outside": False})
    if error(usual) < 1.5 * error(best):  # The eps is too small for its place to show.
        best = usual
    return best if error(best) < STEP_TOLERANCE * np.abs(y).mean() else None


def _added_bias(graph: Graph, node: Node) -> list[Node] | None:
    """Make a vector that is added to a layer's output the bias of that layer."""
    if node.family not in ("linear", "norm") or "bias" in node.weights:
        return None
    value, between = node.outputs[0], list[Node]()
    for follower in _followers(graph, value, 4):
        _, views = _operands(graph, follower)
        if views and views[0].size == graph.values[value].shape[-1]:
            break
        between.append(follower)
    else:
        return None

    bias = views[0].reshape(-1)
    biased = graph.values[value] + bias.read(graph.weights)
    weights, output = node.weights | {"bias": bias}, add_value(graph, biased)
    new_nodes = [_layer(node, node.kind, node.inputs[0], output, weights, node.settings)]
    for each in between:
        inputs = [output if v == value else v for v in each.inputs]
        if len(each.outputs) != 1 or not each.run:
            return None
        [array] = each.run(*(graph.values[v] for v in inputs))
        value, output = each.outputs[0], add_value(graph, array)
        new_nodes.append(replace(each, inputs=inputs, outputs=[output]))
    if not is_close(graph.values[follower.outputs[0]], graph.values[output]):
        return None
    return [*new_nodes, operation(node, lambda x: x, [output], follower.outputs[0])]


def _padding(graph: Graph, node: Node) -> list[Node] | None:
    """Make the padding that comes just before a convolution a part of it."""
    if node.kind != "conv":
        return None
    padded, before = graph.values[node.inputs[0]], graph.producers.get(node.inputs[0])
    transpose = before if before and before.operation == "transpose" else None
    pad = graph.producers.get(transpose.inputs[0]) if transpose else before
    if not pad or "pad" not in pad.operation.lower():
        return None
    source, new_nodes = pad.inputs[0], []
    if transpose and transpose.run:
        [array] = transpose.run(*(graph.values[v] for v in [source, *transpose.inputs[1:]]))
        moved = add_value(graph, array)
        new_nodes = [replace(transpose, inputs=[source, *transpose.inputs[1:]], outputs=[moved])]
        source = moved
    x = graph.values[source]
    if x.ndim != padded.ndim or x.shape[-1] != padded.shape[-1]:
        return None
    totals = np.subtract(padded.shape, x.shape)[1:-1].tolist()
    modes = layers.PAD_MODES if not np.any(node.settings["padding"]) else ["zeros"]
    for mode, befores in product(modes, np.ndindex(*(max(total + 1, 0) for total in totals))):
        amounts = [(before, total - before) for before, total in zip(befores, totals, strict=True)]
        how: Any = layers.PAD_MODES[mode]
        if np.array_equal(np.pad(x[0, ..., :4], [*amounts, (0, 0)], how), padded[0, ..., :4]):
            padding = tuple(map(tuple, np.add(amounts, node.settings["padding"]).tolist()))
            settings = node.settings | {"padding": padding, "padding_mode": mode}
            return [*new_nodes, replace(node, inputs=[source], settings=settings)]
    return None


def _position_table(graph: Graph, node: Node) -> list[Node] | None:
    """Treat an embedding that gets the same ids for every example as a bare parameter."""
    if node.kind != "embedding":
        return None
    ids = graph.values[node.inputs[0]]
    is_same_in_each_row = ids.ndim == 2 and min(ids.shape) > 1 and (ids == ids[0]).all()
    if not is_same_in_each_row and node.inputs[0] in graph.from_inputs:
        return None
    table = node.weights["table"].variable
    uses = [each for each in graph.nodes if each.main_weight and each.main_weight.variable == table]
    return as_operation(graph, node) if len(uses) == 1 else None  # A decoder starts from one id.


def as_operation(graph: Graph, node: Node) -> list[Node]:
    """Return a layer as a plain operation, whose weights are bare parameters."""
    parameters = [add_value(graph, view.read(graph.weights)) for view in node.weights.values()]
    graph.parameters.update(zip(parameters, node.weights.values(), strict=True))

    def run(*arrays: Tensor) -> list[Tensor]:
        roles = dict(zip(node.weights, arrays[len(node.inputs) :], strict=True))
        return layers.compute(node.kind, node.settings, roles, list(arrays[: len(node.inputs)]))

    inputs = [*node.inputs, *parameters]
    return [replace(node, kind="operation", inputs=inputs, weights={}, run=run)]
