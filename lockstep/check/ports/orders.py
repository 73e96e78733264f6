"""Orders of features that differ between the models, and that their weights can make up for."""

from dataclasses import replace

import numpy as np

from lockstep.check.graph.graph import Node
from lockstep.check.graph.links import Term
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.layouts import Layout, have_same_numbers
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
    x, wanted = state.values[value], state.a.values[value_of_a]
    if (
        x.ndim < 3
        or x.shape != wanted.shape
        or not (chain := _layers_sharing_features(state, value))
    ):
        return False
    source = chain[-1].outputs[0]
    features_of_b = _features_at(state, source, value)
    features_of_a = _features_in_a(state, state.partners[chain[-1]].outputs[0], value_of_a)
    if features_of_a is None or features_of_b is None:
        return False
    order = np.arange(state.values[source].shape[-1])
    order[features_of_b] = features_of_a
    is_consistent = np.array_equal(order[features_of_b], features_of_a)
    if not is_consistent or np.array_equal(features_of_a, features_of_b):
        return False

    trial = state.fork()
    trial.values[source] = state.values[source][..., order]
    for node in state.b.ancestors([value], stop=[source]):
        trial.run(node, match=False)
    if not is_close(wanted, trial.values[value]):
        return False
    for node in chain:
        for view in node.weights.values():
            if link := state.links.get(view.key):
                terms = tuple(Term(term.view.take(order, -1), term.sign) for term in link.a)
                state.links[view.key] = replace(
                    link, a=terms, unordered=link.a[0].view, reordered_by="reshapes them otherwise"
                )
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


def _features_at(state: State, source: int, value: int) -> Tensor | None:
    """Return which feature of a layer's output each entry of a later value of B comes from."""
    trial, output = state.fork(), state.values[source]
    trial.values[source] = np.indices(output.shape, output.dtype)[-1]
    for node in state.b.ancestors([value], stop=[source]):
        before = [each for each in node.inputs if each in state.b.activations]
        if len(before) != 1 or state.values[before[0]].size != output.size:
            return None
        if have_same_numbers(state.values[before[0]], state.values[node.outputs[0]]):
            trial.run(node, match=False)
        if node.outputs[0] not in trial.values or not have_same_numbers(
            trial.values[before[0]], trial.values[node.outputs[0]]
        ):  # an activation function, which leaves each entry where it is
            trial.values[node.outputs[0]] = trial.values[before[0]]
    features = trial.values[value]
    return features.astype(int) if features.shape == state.values[value].shape else None


def _features_in_a(state: State, source: int, value: int) -> Tensor | None:
    """Do what `_features_at` does for model A, whose nodes can't be run again here."""
    values, features = state.a.values, np.indices(state.a.values[source].shape)[-1]
    for node in state.a.ancestors([value], stop=[source]):
        if source not in node.inputs or values[node.outputs[0]].size != features.size:
            return None
        before, after = values[source], values[node.outputs[0]]
        layout: Layout | None = state.index.layout(source, after, [], [after.shape])
        if layout:
            features = layout.apply(features)
        elif before.shape != after.shape:  # Equal entries are rare before an activation.
            ranks = np.argsort(np.argsort(after, axis=None))
            features = features.ravel()[np.argsort(before, axis=None)][ranks].reshape(after.shape)
        source = node.outputs[0]
    return features
