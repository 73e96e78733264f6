"""Pairing layers that treat each row by itself, where one model gives them only some of the rows.

That happens when one model decodes a step at a time, sends each token to a few experts, or picks
the class token before a layer that the other model applies to all tokens.
"""

import numpy as np

from lockstep.check.graph.graph import Node
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.alignment.pairing import fits, likeliest_first, pair
from lockstep.check.ports.matching.layouts import Layout
from lockstep.check.ports.matching.state import State

ROW_WISE = ("dense", "layer_norm", "rms_norm", "embedding")
MAX_CHOICES = 8


def pair_by_rows(state: State, node: Node) -> list[State]:
    """Pair a layer with each layer of A that gets all of its rows, or only rows of its own."""
    x = state.get(node.inputs[0])
    if node.kind not in ROW_WISE or x is None or not x.size or not node.main_weight:
        return []
    link = state.links.get(node.main_weight.key)
    candidates = [
        layer
        for layer in state.a.nodes
        if layer.kind == node.kind and layer.main_weight and fits(node, layer)
        if (layer.main_weight.key == link.a[0].view.key if link else layer not in state.settled)
        if _share_rows(node, x, state.a.values[layer.inputs[0]])
    ]
    successors = []
    for rank, partner in enumerate(likeliest_first(state, node, candidates)[:MAX_CHOICES]):
        successor = state.fork()
        successor.rank += rank
        pair(successor, node, partner, Layout(x.shape, tuple(range(x.ndim)), x.shape))
        keys = {view.key for view in partner.weights.values()}
        same_weights = (n for n in candidates if n.main_weight and n.main_weight.key in keys)
        successor.settled.update(same_weights)
        successors.append(successor)
    return successors


def _share_rows(node: Node, x: Tensor, y: Tensor) -> bool:
    """Return whether one tensor has fewer rows than the other, and all of them are the other's."""
    if node.kind == "embedding":
        fewer, more = sorted((x, y), key=np.size)
        return x.size != y.size and bool(np.isin(fewer, more).all())
    if x.size == y.size or x.shape[-1] != y.shape[-1] or not y.size:
        return False
    fewer, more = (each.reshape(-1, x.shape[-1]) for each in sorted((x, y), key=np.size))
    samples = fewer[:: max(len(fewer) // 8, 1)]
    nearest = [np.abs(more - row).sum(axis=1).argmin() for row in samples]
    return is_close(more[nearest], samples)
