"""Orders of features that differ between the models, and that their weights can make up for."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.links import Mistake, Term
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.alignment.pairing import pair
from lockstep.check.ports.matching.layouts import Shape, axis_orders, find_layout, have_same_numbers
from lockstep.check.ports.matching.state import State


def pair_in_any_order(state: State, node: Node, partner: Node) -> bool:
    """Pair two layers whose inputs may have the same numbers. Return False if they don't."""
    value, value_of_a = node.inputs[0], partner.inputs[0]
    layout = state.layout(value_of_a, value)
    if not (layout and layout.keeps_order) and reorder_outputs_before(
        state, value, value_of_a, is_layer_input=True
    ):
        layout = state.layout(value_of_a, value)
    if layout:
        pair(state, node, partner, layout)
    return layout is not None


def follow_pixel_shuffle(state: State, node: Node) -> None:
    """Make up for the two orders in which the frameworks spread channels over pixels."""
    value = node.outputs[0]
    if value in state.values and (value not in state.matches or _shuffles(node)):
        for value_of_a in state.index.similar(state.values[value]):
            partner = state.a.producers.get(value_of_a)
            if partner and _shuffles(partner) and reorder_outputs_before(state, value, value_of_a):
                return


def _shuffles(node: Node) -> bool:
    return node.operation in ("pixel_shuffle", "DepthToSpace")


def follow_pixel_unshuffle(state: State, node: Node) -> None:
    """Note the two orders in which the frameworks gather pixels, for the next weights to follow."""
    value = node.outputs[0]
    is_unmatched = value in state.values and value not in state.matches
    if is_unmatched and node.operation in ("pixel_unshuffle", "SpaceToDepth"):
        before, after = state.b.values[node.inputs[0]].shape, state.b.values[value].shape
        axis = int(np.argmax(np.subtract(after, before)))
        channels, pixels = before[axis], after[axis] // before[axis]
        for shape in ((channels, pixels), (pixels, channels)):
            state.orders.append(np.arange(after[axis]).reshape(shape).T.ravel())
        state.match(value)


def reorder_outputs_before(
    state: State, value: int, value_of_a: int, is_layer_input: bool = False
) -> bool:
    """Reorder the outputs of the previous layer, if B then has A's tensor after its reshaping.

    A dense layer that is reshaped into an image needs this, as the frameworks order an image's
    axes differently. So does a convolution that is followed by a pixel shuffle.
    """
    x, theirs = state.get(value), state.a.values[value_of_a]
    if x is None or x.ndim < 3 or not have_same_numbers(x, theirs):
        return False
    if not (chain := _layers_sharing_features(state, value)):
        return False
    source, source_of_a = chain[-1].outputs[0], state.partners[chain[-1]].outputs[0]
    in_b = _origins(state.b, state.get, source, value)
    origins = _origins(state.a, state.a.values.get, source_of_a, value_of_a)
    if origins is None or in_b is None:
        return False
    if is_layer_input:
        arrangements = [(origins, theirs)] if x.shape == theirs.shape else []
    else:
        arrangements = list(
            zip(*(axis_orders(each, x.shape) for each in (origins, theirs)), strict=True)
        )
    width = state.a.values[source_of_a].shape[-1]
    for in_a, wanted in arrangements:
        order = np.arange(width)
        order[in_b % width] = in_a % width
        is_reordering = np.array_equal(in_b // width * width + order[in_b % width], in_a)
        if is_reordering and not np.array_equal(in_a, in_b):
            _reorder_links(state, chain, order)
            state.carry_on_from(value, wanted)
            return True
    return False


def _reorder_links(state: State, chain: list[Node], order: Tensor) -> None:
    for view in (view for node in chain for view in node.weights.values()):
        if link := state.links.get(view.key):
            terms = tuple(Term(term.view.take(order, -1), term.sign) for term in link.a)
            mistake = Mistake(link.a[0].view, "reshapes this layer's outputs in another order")
            state.links[view.key] = replace(link, a=terms, mistakes=(*link.mistakes, mistake))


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
            shapes = [after.shape, *_with_blocks_of_pixels(before.shape, after.shape)]
            if not (layout := find_layout(before, after, [], shapes)):
                return None
            origins = layout.apply(origins)
        elif after.shape != before.shape:
            return None
        before, source = after, node.outputs[0]
    return origins


def _with_blocks_of_pixels(before: Shape, after: Shape) -> Iterator[Shape]:
    """Yield the shapes that a pixel shuffle may transpose: the channels hold a square of pixels."""
    for axis, (channels, remaining) in enumerate(zip(before, after, strict=False)):
        side = math.isqrt(channels // remaining)
        if side > 1 and side * side * remaining == channels:
            for parts in ((remaining, side, side), (side, side, remaining)):
                yield (*before[:axis], *parts, *before[axis + 1 :])
