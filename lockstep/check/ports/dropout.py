"""Comparing where, when and how much the two models drop, and drawing masks that they share."""

from collections.abc import Iterator

import numpy as np

from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.matching.difference import Difference
from lockstep.check.ports.matching.layouts import have_same_numbers
from lockstep.check.ports.matching.state import State
from lockstep.check.report import Finding

VARIANTS = {
    "elements": "single entries",
    "channels": "whole channels",
    "examples": "the same entries for every example",
    "alpha": "with noise",
}
BROADCAST = "Flax's attention by default drops the same entries for every example and head"
SharedMasks = tuple[dict[int, Tensor], dict[int, Tensor]]


def active_dropouts(graph: Graph) -> list[Node]:
    nodes = [node for node in graph.nodes if node.kind == "dropout"]
    return [
        node for node in nodes if node.settings["rate"] and node.settings.get("is_active", True)
    ]


def compare(state: State, training: bool) -> tuple[list[Difference], SharedMasks]:
    differences = list(_recurrent_dropout(state))
    masks: SharedMasks = ({}, {})
    for theirs, own in _counterparts(state):
        if described := _describe(state, theirs, own, training):
            cause, fix = described
            kind = (
                "convention"
                if cause.startswith(BROADCAST) and state.a.framework != state.b.framework
                else "bug"
            )
            finding = Finding("forward", None, cause, kind, f"In {state.b.name}, {fix}.")
            if node := own or _node_after(state, theirs):
                name = state.b.name_near(node, only_weights=not own)
                finding = finding._replace(layer=name, place=node.place)
            in_a, in_b = (theirs,) if theirs else (), (own,) if own else ()
            differences.append(Difference("dropout", finding, in_a, in_b))
        elif theirs and own and "call" in theirs.settings.keys() & own.settings:
            _share_mask(state, theirs, own, masks)
    return differences, masks


def _share_mask(state: State, theirs: Node, own: Node, masks: SharedMasks) -> None:
    if layout := state.layout(theirs.inputs[0], own.inputs[0]):
        rate, call = theirs.settings["rate"], theirs.settings["call"]
        draws = np.random.default_rng(call).random(state.a.values[theirs.inputs[0]].shape)
        masks[0][call] = mask = ((draws >= rate) / max(1 - rate, 1e-9)).astype(np.float32)
        masks[1][own.settings["call"]] = layout.apply(mask)


def _counterparts(state: State) -> Iterator[tuple[Node | None, Node | None]]:
    """Pair the dropouts that have the same input, and then those that follow the same layer."""
    in_a, in_b = active_dropouts(state.a), active_dropouts(state.b)

    def have_same_input(theirs: Node, own: Node) -> bool:
        return state.layout(theirs.inputs[0], own.inputs[0]) is not None

    def follow_same_layer(theirs: Node, own: Node) -> bool:
        of_b = [state.partners.get(layer) for layer in state.b.layers_before(own.inputs)]
        of_a = state.a.layers_before(theirs.inputs)
        return of_a[-1] in of_b or of_b[-1] in of_a if of_a and of_b else of_a == of_b

    for belong_together in (have_same_input, follow_same_layer):
        for own in list(in_b):
            if theirs := next((each for each in in_a if belong_together(each, own)), None):
                in_a.remove(theirs)
                in_b.remove(own)
                yield theirs, own
    yield from ((theirs, None) for theirs in in_a)
    yield from ((None, own) for own in in_b)


def _describe(
    state: State, theirs: Node | None, own: Node | None, training: bool
) -> tuple[str, str] | None:
    a, b = state.a.name, state.b.name
    if not (theirs and own):
        rate = next(node.settings["rate"] for node in (theirs, own) if node)
        if not training:
            cause = f"Dropout stays in training mode when {b if own else a} predicts."
            is_flax = (state.b if own else state.a).framework == "flax"
            argument = "deterministic=not train" if is_flax else "training=self.training"
            advice = f"pass on the mode, as in {argument}"
            return cause, advice if own else f"nothing is wrong here. In {a}, {advice}"
        if own:
            return f"{b} has a dropout of {rate:g} here, and {a} has none.", "remove it"
        cause = f"{a} has a dropout of {rate:g} here, and {b} has none."
        if theirs and state.a.last_operation(theirs.inputs) == "softmax":
            return cause, f"add a dropout of {rate:g} after the softmax, as on attention's weights"
        return cause, f"add Dropout({rate:g})"
    rates = [node.settings["rate"] for node in (theirs, own)]
    variants = [_variant(state.a, theirs), _variant(state.b, own)]
    if not np.isclose(*rates):
        return (
            f"The dropout rate is {rates[0]:g} in {a} and {rates[1]:g} in {b}.",
            f"use Dropout({rates[0]:g})",
        )
    if variants.count("broadcast") == 1:
        cause = f"{BROADCAST}, and only {b if variants[1] == 'broadcast' else a} does that."
        if variants[1] == "broadcast":
            return cause, "use broadcast_dropout=False"
        return cause, f"nothing has to change if {a} is given broadcast_dropout=False"
    if variants[0] != variants[1]:
        cause = f"Dropout drops {VARIANTS[variants[0]]} in {a}, and {VARIANTS[variants[1]]} in {b}."
        how = ", which broadcast_dims decides" if state.b.framework == "flax" else ""
        return cause, f"use a dropout that drops {VARIANTS[variants[0]]}{how}"
    if not (state.differences or _commutes(state, theirs, own)):
        cause = "The dropout comes before an operation in one model, and after it in the other."
        return cause, f"put it where {a} has it"
    return None


def _variant(graph: Graph, node: Node) -> str:
    """A mask that the first axis shares is one for all examples, if that axis is the batch."""
    variant: str = node.settings.get("variant", "elements")
    if variant != "examples":
        return variant
    is_batch = len(graph.values[node.inputs[0]]) == len(graph.values[graph.inputs[0]])
    return variant if is_batch and "call" in node.settings else "channels"  # no call under vmap


def _commutes(state: State, theirs: Node, own: Node) -> bool:
    """Return whether at most a (leaky) ReLU or a factor lies between the two dropouts."""
    x, y = state.a.values[theirs.inputs[0]], state.get(own.inputs[0])
    if y is None or have_same_numbers(x, y) or "call" not in theirs.settings.keys() & own.settings:
        return True
    if x.size != y.size:
        return False
    positive = [np.maximum(each, 0) / max(each.max(), 1e-30) for each in (x, y)]
    # In attention, Keras and PyTorch give padded queries different weights.
    return have_same_numbers(*positive) or (
        min(x.min(), y.min()) >= 0 and x.ndim > 2 and x.max() <= 1
    )


def _node_after(state: State, theirs: Node | None) -> Node | None:
    """Return the node of B after which a dropout of A would stand."""
    group = state.index.groups.get(theirs.inputs[0], []) if theirs else []
    values = [value for value, found in state.matches.items() if found.value in group]
    return state.b.producers.get(values[0]) if values else None


def _recurrent_dropout(state: State) -> Iterator[Difference]:
    for node, partner in state.partners.items():
        theirs, own = (each.settings.get("recurrent_dropout", 0) for each in (partner, node))
        if theirs != own:
            a, b = state.a.name, state.b.name
            cause = f"The dropout on the recurrent state is {theirs:g} in {a} and {own:g} in {b}."
            fix = "Use the same recurrent_dropout. PyTorch's recurrent layers have none."
            finding = Finding("forward", node.name, cause, "bug", fix, node.place)
            yield Difference("dropout", finding, (partner,), (node,))
