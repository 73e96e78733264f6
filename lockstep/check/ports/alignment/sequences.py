"""Describing a recurrent layer that one model spells out as the other model's built-in one.

Both rules leave every value of the model as it is, also at the padded positions, so that padding
which reaches a prediction still shows.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.layers import flipped
from lockstep.check.graph.simplify import add_value, operation
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.alignment.pairing import fits


def is_called_in_loop(node: Node, *graphs: Graph) -> bool:
    """Return whether one of the graphs calls a layer like this one a step at a time."""
    return any(fits(node, each) and _is_step(one, each) for one in graphs for each in one.nodes)


def join_steps(other: Graph, graph: Graph) -> Graph:
    """Make one layer of each loop over a cell, if the other model has such a layer with a mask."""
    for node in [each for each in graph.nodes if _is_step(graph, each)]:
        if node not in graph.positions:
            continue  # It is a later step of a loop that has been joined.
        masks = [each.settings["mask"] for each in other.nodes if fits(node, each)]
        shapes = {mask.shape for mask in masks if mask is not None and mask.shape[1] > 1}
        steps = _steps_from(graph, node) if shapes else []
        if (len(graph.values[node.inputs[0]]), len(steps)) in shapes and _can_join(graph, steps):
            graph = _joined(graph, steps)
    return graph


def _is_step(graph: Graph, node: Node) -> bool:
    return node.family == "recurrent" and graph.values[node.inputs[0]].shape[1] == 1


def _steps_from(graph: Graph, first: Node) -> list[Node]:
    """Return the calls of one cell that each start from the states of the call before."""
    steps, keys = [first], [view.key for view in first.weights.values()]
    for node in graph.nodes[graph.positions[first] + 1 :]:
        is_next = _is_step(graph, node) and node.inputs[1:] == steps[-1].outputs[1:]
        if is_next and [view.key for view in node.weights.values()] == keys:
            steps.append(node)
    return steps


def _can_join(graph: Graph, steps: list[Node]) -> bool:
    """Return whether the loop's inputs are known before it, and only a layer's outputs leave it."""
    inside = set(steps)
    hidden = [step.outputs[0] for step in steps] + [v for s in steps[:-1] for v in s.outputs[2:]]
    return (
        all(step.settings["mask"] is None for step in steps)
        and inside.isdisjoint(graph.ancestors(step.inputs[0] for step in steps))
        and all(v not in graph.outputs and inside.issuperset(graph.consumers[v]) for v in hidden)
    )


def _joined(graph: Graph, steps: list[Node]) -> Graph:
    """Return the graph with one layer in the place of these steps, after all of their inputs."""
    first, last, inputs = steps[0], steps[-1], [step.inputs[0] for step in steps]
    x = add_value(graph, np.concatenate([graph.values[value] for value in inputs], 1))
    sequence = add_value(graph, np.stack([graph.values[step.outputs[1]] for step in steps], 1))
    # The last output is also the final state. Under a mask the two differ, so its use decides.
    earlier = [step.outputs[1] for step in steps[:-1]]
    is_sequence_used = any(len(graph.consumers[v]) > 1 or v in graph.outputs for v in earlier)
    states, sliced = last.outputs[1:], steps if is_sequence_used else []
    if is_sequence_used:
        states[0] = add_value(graph, graph.values[states[0]])
    nodes = [
        *graph.nodes[: graph.positions[first]],
        *graph.ancestors(inputs),
        operation(first, lambda *x: np.concatenate(x, 1), inputs, x),
        replace(first, inputs=[x, *first.inputs[1:]], outputs=[sequence, *states]),
        *(
            operation(first, partial(np.take, indices=t, axis=1), [sequence], step.outputs[1])
            for t, step in enumerate(sliced)
        ),
        *(node for node in graph.nodes if node not in steps),
    ]
    return graph.with_nodes(list(dict.fromkeys(nodes)))


def read_backwards(other: Graph, graph: Graph) -> Graph:
    """Make a backward layer of each forward layer that is given reversed sequences.

    That is done only for as long as the other model has more such backward layers than this one.
    """
    for node in [each for each in graph.nodes if each.family == "recurrent"]:
        theirs, own = _backward_layers(other, node), _backward_layers(graph, node)
        if node in own or len(own) >= len(theirs) or is_called_in_loop(node, graph, other):
            continue
        # The ids may be reversed ahead of their embedding.
        embeddings = [each for each in graph.layers_before(node.inputs) if each.kind == "embedding"]
        for lengths in _possible_lengths(graph.values[node.inputs[0]], theirs):
            if any(_gets_reversed_input(graph, each, lengths) for each in (node, *embeddings)):
                graph = _turned_around(graph, node, lengths)
                break
    return graph


def _backward_layers(graph: Graph, like: Node) -> list[Node]:
    return [node for node in graph.nodes if fits(like, node) and node.settings["reverse"]]


def _possible_lengths(x: Tensor, masked_layers: list[Node]) -> Iterator[Tensor]:
    """Yield the lengths that each layer's mask shows, and then those of the whole padded axis."""
    for mask in (layer.settings["mask"] for layer in masked_layers):
        if mask is not None and mask.shape == x.shape[:2]:
            yield mask.sum(axis=1)
    yield np.full(len(x), x.shape[1])


def _gets_reversed_input(graph: Graph, node: Node, lengths: Tensor) -> bool:
    """Return whether the real steps of a layer's input were first computed in the other order."""
    x = graph.values[node.inputs[0]]
    if x.ndim < 2 or len(x) != len(lengths):
        return False
    is_real = np.arange(x.shape[1]) < lengths[:, None]
    as_given, as_reversed = x[is_real], flipped(x, lengths)[is_real]
    earlier = (value for each in graph.ancestors(node.inputs[:1]) for value in each.inputs)
    for array in (graph.values[value] for value in dict.fromkeys(earlier)):
        forms = [array, array.swapaxes(0, 1)] if array.ndim == x.ndim else []
        for steps in (form[is_real] for form in forms if form.shape == x.shape):
            if is_close(steps, as_given):
                return False
            if is_close(steps, as_reversed):
                return True
    return False


def _turned_around(graph: Graph, node: Node, lengths: Tensor) -> Graph:
    """Return the graph with a backward layer between two reversals, in a forward layer's place."""
    flip, mask = partial(flipped, lengths=lengths), node.settings["mask"]
    x, y = (add_value(graph, flip(graph.values[v])) for v in (node.inputs[0], node.outputs[0]))
    settings = {"reverse": True, "lengths": lengths, "mask": None if mask is None else flip(mask)}
    new_nodes = [
        operation(node, flip, node.inputs[:1], x),
        replace(
            node,
            inputs=[x, *node.inputs[1:]],
            outputs=[y, *node.outputs[1:]],
            settings=node.settings | settings,
        ),
        replace(operation(node, flip, [y], node.outputs[0]), operation="flip"),
    ]
    at = graph.positions[node]
    return graph.with_nodes([*graph.nodes[:at], *new_nodes, *graph.nodes[at + 1 :]])
