"""Recognising that B joins the same parts as A, but in another order."""

from typing import TYPE_CHECKING

import numpy as np

from lockstep.check.graph.graph import Node
from lockstep.check.graph.views import Tensor

if TYPE_CHECKING:
    from lockstep.check.ports.matching.state import State


def channel_order(state: "State", node: Node) -> Tensor | None:
    """Return which of A's channels each channel of a concatenation in B is, if that is all."""
    parts = [value for value in node.inputs if value in state.b.activations]
    if not all(value in state.matches for value in parts):
        return None
    for value in state.index.similar(state.values[node.outputs[0]]):
        partner = state.a.producers.get(value)
        if partner and partner.kind == "concat":
            return _join_channel_numbers(state, parts, node, partner)
    return None


def _join_channel_numbers(
    state: "State", parts: list[int], node: Node, partner: Node
) -> Tensor | None:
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
