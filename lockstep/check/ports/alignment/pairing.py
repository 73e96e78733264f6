"""Giving a layer of B the weights of the layer of A that gets the same input.

Where the two layers' settings or weights differ, B's layer keeps its own at first, and A's are
noted as its corrections. The difference may be undone further on, as when a convolution pads too
much and its output is cropped. `corrections.py` applies a correction only once it is needed.
"""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from lockstep.check.graph.graph import RECURRENT, Graph, Node
from lockstep.check.graph.links import Link, Mistake, Surplus, Term, total
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor, View
from lockstep.check.ports.causes import layer_causes
from lockstep.check.ports.matching.layouts import Layout
from lockstep.check.ports.matching.state import Setup, State

SETTING_DEFAULTS: dict[str, Any] = {"axes": (-1,), "unbiased": False, "eps_outside": False}
NOT_COMPUTED = (
    "eps",
    "part",
    "lengths",
    "recurrent_dropout",
    "padding_name",
)  # compared elsewhere, or not at all
CONCATENATES = "concatenates in another order"
FLATTENS = "flattens its axes in another order"
ATTENTION_ROLES = ("q(uery|ueries)?", "k(eys?)?", "v(alues?)?")


def fits(node: Node, partner: Node) -> bool:
    """Return whether a layer of B can take the weights of a layer of A."""
    own, theirs = node.main_weight, partner.main_weight
    if node.family == partner.family == "linear" and own and theirs:
        is_transposed = {node.kind == "conv_transpose", partner.kind == "conv_transpose"}
        is_same_rank = len(own.shape) == len(theirs.shape)
        lengths = [[n for n in view.shape if n != 1] for view in (own, theirs)]
        is_same_shape = own.shape == theirs.shape if is_same_rank else lengths[0] == lengths[1]
        return len(is_transposed) == 1 and is_same_shape
    return node.kind == partner.kind and (not (own and theirs) or own.shape == theirs.shape)


def likeliest_first(state: State, node: Node, candidates: list[Node]) -> list[Node]:
    """Order the layers of A that could be a layer's partner. Only the values decide among them."""
    role, linked = attention_role(node), node.main_weight and state.links.get(node.main_weight.key)

    def unlikeliness(partner: Node) -> tuple[Any, ...]:
        keys = {view.key for view in partner.weights.values()}
        return (
            bool(linked and linked.a[0].view.key not in keys),
            len(_setting_corrections(node, partner)),
            None not in (role, attention_role(partner)) and role != attention_role(partner),
            partner.name != node.name,
            state.a.positions[partner],
        )

    return sorted(candidates, key=unlikeliness)


def attention_role(node: Node) -> int | None:
    """Guess from its names whether a layer gives the query (0), the key (1) or the value (2)."""
    assigned = (node.place or "").partition(": ")[2].partition("=")[0]
    variable = node.main_weight.variable if node.main_weight else ""
    for name, (role, pattern) in product((variable, assigned), enumerate(ATTENTION_ROLES)):
        if re.search(rf"(?<![a-z])w?{pattern}(?![a-z])", name.lower()):
            return role
    return node.settings.get("part")


def pair(state: State, node: Node, partner: Node, layout: Layout) -> None:
    """Pair two layers that fit, given how A's input becomes B's, and compute B's layer."""
    x, input_of_a = state.values[node.inputs[0]], state.a.values[partner.inputs[0]]
    order, is_misread = _feature_order(layout, x, input_of_a)
    if order is not None and node.settings.get("groups", 1) not in (1, len(order)):
        order, is_misread = None, True
    state.partners[node] = partner
    state.settled.add(partner)

    weights, corrections = dict(state.own_setup(node).weights), _setting_corrections(node, partner)
    wrong_orders = {} if order is None else _wrong_orders(layout, x, input_of_a)
    for link in _links(state, node, partner, order, wrong_orders):
        _add_link(state, link, node, partner)
        weights |= {role: 0 * weights[role] for role in node.weights if _is_term(node, role, link)}
        # A bias that is folded into the running mean has been added by the layer before.
        weights[link.role] = total(link.a[:1] if link.role == "mean" else link.a, state.a.weights)
    for role in layer_causes.OPTIONAL_WEIGHTS:
        if (role in node.weights) != (role in partner.weights):
            view = partner.weights.get(role)
            theirs = view.read(state.a.weights) if view else np.array(role == "scale", np.float32)
            if not view:
                state.surplus.append(Surplus(node.name, node.weights[role], float(theirs)))
            if role == "bias" and _feeds_batch_norm(state.b, node):
                weights[role] = theirs
                state.report(layer_causes.bias_before_batch_norm(state, node, partner), 0.1)
            else:
                corrections[role] = theirs

    settings = dict(node.settings)
    if node.family == "norm" and not np.isclose(settings["eps"], partner.settings["eps"], 1e-6, 0):
        settings["eps"] = partner.settings["eps"]
        state.report(layer_causes.setting(state, node, partner, "eps"), 0.5)
    is_misread |= node.family == "norm" and x.shape[-1] != input_of_a.shape[-1]
    has_other_rows = order is None and not layout.keeps_order
    if is_misread or (has_other_rows and node.kind in ("conv", *RECURRENT)):
        corrections["input"] = input_of_a
    states = [state.a.values[value] for value in partner.inputs[1:]]
    if not _is_same_state([state.get(value) for value in node.inputs[1:]], states):
        corrections["initial_state"] = states
    state.setups[node] = Setup(settings, weights)
    state.run(node)
    if corrections and not all(value in state.matches for value in node.outputs):
        state.corrections[node] = corrections


def _is_same_state(own: list[Tensor | None], theirs: list[Tensor]) -> bool:
    """A recurrent layer that is given no initial state starts from zeros."""
    if own and theirs:
        return all(x is not None and is_close(y, x) for x, y in zip(own, theirs, strict=True))
    return not any(x is None or x.any() for x in [*own, *theirs])


def _is_term(node: Node, role: str, link: Link) -> bool:
    return any(term.view is node.weights[role] for term in link.b)


def _setting_corrections(node: Node, partner: Node) -> dict[str, Any]:
    own, theirs = (SETTING_DEFAULTS | each.settings for each in (node, partner))
    if node.kind != partner.kind or len(own.get("stride", ())) != len(theirs.get("stride", ())):
        return {}
    if own.get("mask") is None and theirs.get("mask") is None:
        own.pop("zeroes_masked", None)
    return {
        name: theirs[name]
        for name in own
        if name not in NOT_COMPUTED and not np.array_equal(own[name], theirs[name])
    }


def _feature_order(layout: Layout, x: Tensor, input_of_a: Tensor) -> tuple[Tensor | None, bool]:
    """Return which feature of A each of B's is, and whether B's features are another axis."""
    if layout.keeps_order or x.dtype.kind != "f":
        return None, False
    width = input_of_a.shape[-1]
    features = layout.indices().reshape(-1, x.shape[-1]) % width
    if x.shape[-1] != width or (features != features[0]).any() or len({*features[0]}) < width:
        return None, True
    return (None if (features[0] == np.arange(width)).all() else features[0]), False


def _links(
    state: State,
    node: Node,
    partner: Node,
    order: Tensor | None,
    wrong_orders: dict[str, Tensor | None],
) -> Iterator[Link]:
    for role, view in node.weights.items():
        if role not in partner.weights:
            continue
        of_a, of_b = [Term(partner.weights[role])], [Term(view)]
        for terms, one, other in ((of_a, partner, node), (of_b, node, partner)):
            if role == "bias" and "recurrent_bias" in one.weights.keys() - other.weights:
                terms.append(Term(one.weights["recurrent_bias"]))
        if role == "mean":
            layers = _layer_before(state.a, partner), _layer_before(state.b, node)
            biases = [layer.weights.get("bias") if layer else None for layer in layers]
            if all(layers) and not all(biases):
                of_a += [Term(biases[0], -1)] if biases[0] else []
                of_b += [Term(biases[1], -1)] if biases[1] else []
        mistakes = tuple(
            Mistake(_reordered(node, role, of_a[0].view, wrong_order), overlooked)
            for overlooked, wrong_order in wrong_orders.items()
        )
        of_a = [Term(_reordered(node, role, term.view, order), term.sign) for term in of_a]
        yield Link(node.name, node.place, role, tuple(of_a), tuple(of_b), node.kind, mistakes)


def _wrong_orders(layout: Layout, x: Tensor, input_of_a: Tensor) -> dict[str, Tensor | None]:
    """Return the orders of features that result from overlooking a part of the layout."""
    if not layout.order:
        return {FLATTENS: None}
    unflattened = layout._replace(axes=tuple(sorted(layout.axes)))
    parts = {CONCATENATES: layout._replace(order=None), FLATTENS: unflattened}
    orders = {text: _feature_order(part, x, input_of_a)[0] for text, part in parts.items()}
    return orders | {f"{CONCATENATES}, and {FLATTENS}": None}


def _reordered(node: Node, role: str, view: View, order: Tensor | None) -> View:
    """Return a weight of A in the shape of B's, and for the order of B's input features."""
    view = view.reshape(*node.weights[role].shape)
    if order is None:
        return view
    if node.family == "norm":
        return view.take(order, -1)
    if node.settings.get("groups", 1) > 1:  # Each input channel has its own outputs.
        return view.take(np.arange(view.shape[-1]).reshape(len(order), -1)[order].ravel(), -1)
    return view.take(order, -2) if role == "kernel" else view


def _add_link(state: State, link: Link, node: Node, partner: Node) -> None:
    key_of_a, key_of_b = link.a[0].view.key, link.b[0].view.key
    earlier = state.links.get(key_of_b)
    is_main = node.main_weight is link.b[0].view
    if earlier and earlier.a[0].view.key != key_of_a and is_main:
        state.report(layer_causes.sharing(state, node, partner, earlier.layer, state.b))
    elif not earlier and is_main:
        for other in state.links.values():
            if other.a[0].view.key == key_of_a:
                state.report(layer_causes.sharing(state, node, partner, other.layer, state.a))
                break
    state.links.setdefault(key_of_b, link)


def _feeds_batch_norm(graph: Graph, node: Node) -> bool:
    norms = (each for each in graph.nodes if each.kind == "batch_norm" and "mean" in each.weights)
    return any(_layer_before(graph, norm) is node for norm in norms)


def _layer_before(graph: Graph, norm: Node) -> Node | None:
    """Return the dense or convolutional layer whose output goes to this norm and nowhere else."""
    value = norm.inputs[0]
    while (node := graph.producers.get(value)) and len(graph.consumers[value]) == 1:
        if node.family == "linear":
            return node
        if node.operation not in ("transpose", "reshape"):
            break
        value = node.inputs[0]
    return None
