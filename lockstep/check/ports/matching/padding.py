"""The padded positions of a batch of sequences, at which correct ports may differ.

Keras' recurrent layers repeat their last output there and PyTorch's give zeros, and only Keras
masks the padded queries of an attention. Neither matters unless it reaches a real position.
"""

from itertools import product

import numpy as np

from lockstep.check.graph.graph import Graph
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.matching.state import State


def padded_positions(graph: Graph, *others: Graph) -> list[Tensor]:
    """Return the (batch, time) masks that may mark the padding.

    They are judged by the first model's inputs, and by the masks of any model's layers.
    """
    nodes = (node for each in (graph, *others) for node in each.nodes)
    masks = [~n.settings["mask"] for n in nodes if n.settings.get("mask") is not None]
    for x in (graph.values[value] for value in graph.inputs):
        if x.ndim == 2:
            masks += [x == 0, x == 1] if x.max() <= 1 else [x == 0, x == x[:, -1].min()]
        elif x.ndim == 3:
            masks.append(~x.any(axis=-1))
    return [mask for mask in masks if mask.any() and not mask.all(axis=1).any()]


def match_apart_from_padding(state: State, value: int, values_of_a: list[int]) -> bool:
    """Carry on from one of A's values, if B's differs from it only at the padded positions."""
    if (x := state.get(value)) is None:
        return False
    for mask, value_of_a in product(padded_positions(state.a, state.b), values_of_a):
        wanted = state.a.values[value_of_a]
        if wanted.size != x.size or wanted.shape[-1] * mask.size != x.size:
            continue
        batch_first = np.arange(mask.size).reshape(mask.shape)
        row_orders = [batch_first.ravel(), batch_first.T.ravel()]
        sorted_rows = [batch_first[o].ravel() for o in state.orders if len(o) == len(mask)]
        for rows_of_a, rows_of_b in product(row_orders, row_orders + sorted_rows):
            arranged = wanted.reshape(mask.size, -1)[np.argsort(rows_of_a)[rows_of_b]]
            is_real, own = ~mask.ravel()[rows_of_b], x.reshape(mask.size, -1)
            if is_close(arranged[is_real], own[is_real]) and not is_close(arranged, own):
                state.carry_on_from(value, arranged.reshape(x.shape))
                return True
    return False


def match_dropout_inputs(state: State) -> None:
    """Match the dropouts' inputs that differ only at padded positions, so that they share masks.

    This is for a finished pairing. Any earlier, it would hide padding that reaches a prediction.
    """
    values_of_a = [node.inputs[0] for node in state.a.nodes if node.kind == "dropout"]
    for value in (node.inputs[0] for node in state.b.nodes if node.kind == "dropout"):
        if not any(state.layout(value_of_a, value) for value_of_a in values_of_a):
            match_apart_from_padding(state, value, values_of_a)
