"""Orders of features that differ between the models, and that their weights can make up for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.links import Mistake, Term
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.layouts import find_layout, have_same_numbers
from lockstep.check.ports.pairing import pair
from lockstep.check.ports.state import State


def learn_concatenation(state: State, node: Node) -> None:
    """If B joins the same parts as A, but in another order, note the order of its channels."""
    parts = [value for value in node.inputs if value in state.b.activations]
    if node.kind != "concat" or not all(value in state.matches for value in parts):
        return
    state.run(node)
    if node.outputs[0] in state.matches or node.outputs[0] not in state.values:
        return
    for value in state.index.similar(state.values[node.outputs[0]]):
        partner = state.a.producers.get(value)
        if partner and partner.kind == "concat":
            order = _channel_order(state, parts, node, partner)
            if order is not None:
                state.orders.append(order)
                state.notes.append(
                    f"{state.b.name} concatenates in another order after "
                    f"{state.b.name_near(node)}. The next weights make up for that, and convert "
                    "reorders them."
                )
                return


def _channel_order(state: State, parts: list[int], node: Node, partner: Node) -> Tensor | None:
    """Give each entry of A's parts the number of its channel, and join them as B does."""
    parts_of_a = [value for value in partner.inputs if value in state.a.activations]
    joined = state.a.values[partner.outputs[0]]
    axis = _joined_axis(state.a.values[parts_of_a[0]], joined)
    ends = np.cumsum([state.a.values[value].shape[axis] for value in parts_of_a])
    channels = dict(
        zip(parts_of_a, np.split(np.indices(joined.shape)[axis], ends, axis), strict=False)
    )
    pieces = []
    for part in parts:
        layouts = ((value, state.layout(value, part)) for value in channels)
        found = [(value, layout) for value, layout in layouts if layout][:1]
        pieces += [layout.apply(channels.pop(value)) for value, layout in found]
    if len(pieces) < len(parts) or channels:
        return None
    axis = _joined_axis(pieces[0], state.values[node.outputs[0]])
    return np.moveaxis(np.concatenate(pieces, axis), axis, -1).reshape(-1, ends[-1])[0]


def _joined_axis(part: Tensor, joined: Tensor) -> int:
    return int(np.argmax(np.subtract(joined.shape, part.shape)))


def pair_in_any_order(state: State, node: Node, partner: Node) -> bool:
    """Pair two layers whose inputs may have the same numbers. Return False if they don't."""
    value, value_of_a = node.inputs[0], partner.inputs[0]
    layout = state.layout(value_of_a, value)
    if not (layout and layout.keeps_order) and reorder_outputs_before(state, value, value_of_a):
        layout = state.layout(value_of_a, value)
    if layout:
        pair(state, node, partner, layout)
    return layout is not None


def reorder_outputs_before(state: State, value: int, value_of_a: int) -> bool:
    """Reorder the outputs of the previous layer, if B then has A's tensor after its reshaping.

    A dense layer that is reshaped into an image needs this, as the frameworks order an image's
    axes differently. So does a convolution that is followed by a pixel shuffle.
    """
    x, wanted = state.get(value), state.a.values[value_of_a]
    if x is None or x.ndim < 3 or x.shape != wanted.shape or not have_same_numbers(x, wanted):
        return False
    if not (chain := _layers_sharing_features(state, value)):
        return False
    source, source_of_a = chain[-1].outputs[0], state.partners[chain[-1]].outputs[0]
    in_b = _origins(state.b, state.get, source, value)
    in_a = _origins(state.a, state.a.values.get, source_of_a, value_of_a)
    if in_a is None or in_b is None or np.array_equal(in_a, in_b):
        return False
    width = state.a.values[source_of_a].shape[-1]
    order = np.arange(width)
    order[in_b % width] = in_a % width
    if not np.array_equal(in_b // width * width + order[in_b % width], in_a):
        return False
    for view in (view for node in chain for view in node.weights.values()):
        if link := state.links.get(view.key):
            terms = tuple(Term(term.view.take(order, -1), term.sign) for term in link.a)
            mistake = Mistake(link.a[0].view, "reshapes this layer's outputs in another order")
            state.links[view.key] = replace(link, a=terms, mistakes=(*link.mistakes, mistake))
    state.carry_on_from(value, wanted)
    return True


def _layers_sharing_features(state: State, value: int) -> list[Node]:
    """Return the previous dense or convolutional layer, and the norms that follow it."""
    chain: list[Node] = []
    while len(before := state.b.layers_before([value])) == 1 and before[0] in state.partners:
        chain.insert(0, before[0])
        if before[0].family == "linear":
            return chain if before[0].settings.get("groups", 1) == 1 else []
        if before[0].kind not in ("batch_norm", "layer_norm"):
            break
        value = before[0].inputs[0]
    return []


def _origins(
    graph: Graph, get: Callable[[int], Tensor | None], source: int, end: int
) -> Tensor | None:
    """Return where each entry of a value was in an earlier one, if it has only been moved."""
    if (before := get(source)) is None:
        return None
    origins = np.arange(before.size).reshape(before.shape)
    for node in graph.ancestors([end], stop=[source]):
        if node.outputs[0] not in graph.activations:
            continue
        after = get(node.outputs[0])
        if after is None or after.size != before.size or source not in node.inputs:
            return None
        if have_same_numbers(before, after):
            layout = find_layout(before, after, [], [after.shape])
            # A pixel shuffle is no transposition, but its entries are seldom equal.
            ranks = np.argsort(np.argsort(after, axis=None)).reshape(after.shape)
            by_rank = origins.ravel()[np.argsort(before, axis=None)][ranks]
            origins = layout.apply(origins) if layout else by_rank
        elif after.shape != before.shape:
            return None
        before, source = after, node.outputs[0]
    return origins
