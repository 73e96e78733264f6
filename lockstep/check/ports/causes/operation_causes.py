"""Naming what the two models do differently between the same values."""

import re
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from lockstep.check.frameworks.model import CONSTANT_NOISE
from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.tolerance import is_close, relative_gap
from lockstep.check.ports.causes import layer_causes, steps, tensor_causes
from lockstep.check.ports.causes.identify import Step, identify
from lockstep.check.ports.matching.difference import Difference
from lockstep.check.ports.matching.layouts import axis_orders, have_same_numbers
from lockstep.check.ports.matching.padding import padded_positions
from lockstep.check.ports.matching.segment import Gap, Segment
from lockstep.check.ports.matching.state import State
from lockstep.core.text import join_truncated

MAX_CHAIN = 24  # operations among which known functions are looked for


class Recognised(NamedTuple):
    step: Step
    node: Node


def differences(gap: Gap) -> list[Difference]:
    """Return the causes of a gap, or nothing if none is known."""
    return _unpaired_weights(gap) or tensor_causes.differences(gap) or _operations(gap)


def unexplained(gap: Gap) -> Difference:
    """Say where a difference without a known cause lies, and how large it is."""
    state, of_a, of_b, _ = gap
    wanted, own = state.a.values[of_a.end], state.get(of_b.end)
    if own is None:
        size = "It could not be computed from the same values"
    elif own.size != wanted.size:
        size = f"The results have the shapes {wanted.shape} and {own.shape}"
    else:
        arrangements = [wanted.reshape(own.shape), *axis_orders(wanted, own.shape)]
        smallest = min(relative_gap(each, own) for each in arrangements)
        size = f"The results differ by {smallest:.2g} of their largest entry"
    calls = [f"{each.graph.name} {_calls(each)}" for each in (of_a, of_b)]
    text = f"Up to here the models agree. Then {calls[0]}, and {calls[1]}. {size}."
    return gap.difference("unexplained", None, text)


def _calls(segment: Segment) -> str:
    names = [node.operation for node in segment.nodes if not node.only_moves]
    return f"calls {join_truncated(list(dict.fromkeys(names)))}" if names else "computes nothing"


def _unpaired_weights(gap: Gap) -> list[Difference]:
    state, of_a, of_b, following = gap
    a, b, names = state.a.name, state.b.name, (_weight_names(of_a), _weight_names(of_b))
    in_a, in_b = _nodes_with_weights(of_a), _nodes_with_weights(of_b)
    if (in_a or in_b) and any(map(_has_computed_weights, (of_a, of_b))):
        unpaired = join_truncated([*names[1], *names[0]])
        text = f"{unpaired}, near a layer whose weights are computed, as by weight_norm"
        return [gap.difference("unpaired", text, "")]
    sizes = [[view.size for view in each.extra_parameters] for each in (of_a, of_b)]
    if sizes[0] == sizes[1] and not (of_a.extra_layers or of_b.extra_layers):
        return []  # These correspond, but an operation near them differs.
    if in_a and in_b:
        cause = f"{a} has {_weights(of_a)} here, and {b} has {_weights(of_b)}."
        found = gap.difference("other layers", cause, f"use what {a} has", node=in_b[0])
    elif in_a:
        cause = f"{b} is missing {_weights(of_a)}, which {a} has here."
        fix = f"add that before {following.name}" if following else "add that at the end"
        found = gap.difference("missing layer", cause, fix, node=following)
    elif in_b:
        cause = f"{b} has an extra {_weights(of_b).partition(' ')[2]}, with no counterpart in {a}."
        found = gap.difference("extra layer", cause, "remove it", node=in_b[0])
    else:
        return []
    return [found._replace(in_a=in_a, in_b=in_b, weights=names)]


def _has_computed_weights(segment: Segment) -> bool:
    """Return whether a layer has no weights of its own to pair, as under weight normalisation."""
    names = [node.operation.lower() for node in segment.nodes if not node.is_layer]
    return bool(segment.extra_parameters) and any(
        re.match(r"conv\w*(\dd|dilated|transpose)|linear|dot_general", n) for n in names
    )


def _nodes_with_weights(segment: Segment) -> tuple[Node, ...]:
    graph, keys = segment.graph, {view.key for view in segment.extra_parameters}
    values = [value for value, view in graph.parameters.items() if view.key in keys]
    return (*segment.extra_layers, *(node for value in values for node in graph.consumers[value]))


def _weight_names(segment: Segment) -> tuple[str, ...]:
    names = [node.name for node in segment.extra_layers]
    return tuple(dict.fromkeys(names + [view.variable for view in segment.extra_parameters]))


def _weights(segment: Segment) -> str:
    names = _weight_names(segment)
    if len(names) > 1:
        return f"a block of {len(names)} layers ({join_truncated([*names])})"
    if segment.extra_layers:
        return f"{layer_causes.describe(segment.extra_layers[0])} ({names[0]})"
    return f"a parameter of shape {segment.extra_parameters[0].variable_shape} ({names[0]})"


def _operations(gap: Gap) -> list[Difference]:
    """Recognise each side's operations, starting from a value that both have, and compare them."""
    state, of_a, of_b, _ = gap
    for source in of_b.sources:
        for value in (value for value in of_a.sources if state.layout(value, source)):
            source_of_a = _before_new_axes(state.a, value)
            in_a, in_b = (
                _recognise(state, of_a, source_of_a),
                _recognise(state, of_b, _before_new_axes(state.b, source)),
            )
            if in_a is not None and in_b is not None and (found := _compare(gap, in_a, in_b)):
                return found
    return []


def _before_new_axes(graph: Graph, value: int) -> int:
    """Return a value as it was before axes of length 1 were added, as the start of an operation."""
    while (node := graph.producers.get(value)) and node.operation in ("ExpandDims", "unsqueeze"):
        value = node.inputs[0]
    return value


def _recognise(state: State, segment: Segment, source: int) -> list[Recognised] | None:
    """Split a segment into the fewest known operations, or return None if that can't be done."""
    found, nodes = list[Recognised](), segment.nodes[-MAX_CHAIN:]
    x, padded = segment.get(source), padded_positions(state.a)
    while nodes and x is not None:
        for at in reversed(range(len(nodes))):
            y = segment.get(segment.end if at == len(nodes) - 1 else nodes[at].outputs[0])
            if y is None or (at == 0 and nodes[0].is_layer):
                return None
            step = identify(x, y, padded, nodes[: at + 1]) if not is_close(x, y) else None
            if step and step.settings.get("factor") == 1 and "normal" in segment.graph.randomness:
                step = Step("noise", {"deviation": step.settings["offset"] / CONSTANT_NOISE})
            if step:
                acting = [n for n in nodes[: at + 1] if not n.only_moves]
                found.append(Recognised(step, (acting or nodes)[0]))
            if step or have_same_numbers(x, y):
                x, nodes = y, nodes[at + 1 :]
                break
        else:
            return None
    return None if nodes else found


def _compare(gap: Gap, in_a: list[Recognised], in_b: list[Recognised]) -> list[Difference]:
    texts = [[steps.describe(each.step) for each in side] for side in (in_a, in_b)]
    if texts[0] == texts[1]:  # The words leave out which axis it is.
        texts = [[_details(each) for each in side] for side in (in_a, in_b)]
    return [
        _step_difference(gap, theirs, own)
        for tag, *ends in SequenceMatcher(None, texts[0], texts[1]).get_opcodes()
        if tag != "equal"
        for theirs, own in zip_longest(in_a[ends[0] : ends[1]], in_b[ends[2] : ends[3]])
    ]


def _details(found: Recognised) -> str:
    """Return what tells two steps apart whose words are the same. A table is all that is left."""
    is_table = found.step.kind == "add_constant"
    return str(
        id(found.node) if is_table else [found.step.settings.get(key) for key in ("axis", "length")]
    )


def _step_difference(gap: Gap, theirs: Recognised | None, own: Recognised | None) -> Difference:
    a, b = gap.state.a, gap.state.b
    if own is None:
        assert theirs is not None
        cause = f"{a.name} applies {steps.describe(theirs.step)} here, and {b.name} doesn't."
        fix = f"add {steps.code(theirs.step, None, b.framework)}"
        return gap.difference(f"missing {steps.describe(theirs.step)}", cause, fix)
    if theirs is None:
        text = steps.describe(own.step)
        if b.last_operation(own.node.inputs) == own.node.operation:
            cause = f"{b.name} applies {text} twice, and {a.name} only once."
        else:
            cause = f"{b.name} applies {text} here, and {a.name} doesn't."
        return gap.difference(f"extra {text}", cause, "remove it", node=own.node)

    words = [steps.describe(each.step) for each in (theirs, own)]
    cause = f"{a.name} applies {words[0]} here, and {b.name} applies {words[1]}."
    if own.step.kind == theirs.step.kind == "add_constant":
        cause = "The models add different tables here, or different rows of one, such as positions."
    elif words[0] == words[1]:
        cause = f"Both models apply {words[0]}, but not over the same axis."
    kind = "bug"
    if steps.have_same_name(theirs.step, own.step) and all(
        steps.is_default(each.step, graph.framework, each.node.layer_type, other.framework)
        for each, graph, other in ((theirs, a, b), (own, b, a))
    ):
        kind, cause = "convention", f"{cause} Each is its framework's default."
    fix = f"use {steps.code(theirs.step, own.step, b.framework)}"
    return gap.difference(own.step.kind, cause, fix, kind, own.node)
