"""Naming what the two models do differently between the same values."""

from difflib import SequenceMatcher
from itertools import combinations, zip_longest
from typing import NamedTuple

from lockstep.check.graph.graph import Node
from lockstep.check.graph.tolerance import is_close, relative_gap
from lockstep.check.ports import layer_causes, steps
from lockstep.check.ports.difference import Difference
from lockstep.check.ports.identify import Step, identify
from lockstep.check.ports.layouts import axis_orders, have_same_numbers
from lockstep.check.ports.segment import Segment, padded_positions
from lockstep.check.ports.state import State
from lockstep.check.report import Finding
from lockstep.core.text import join_truncated, join_with_and

MAX_CHAIN = 24  # operations among which known functions are looked for
BOOKKEEPING = {"reshape", "transpose", "permute", "view", "contiguous", "identity", "cast", "to"}


class Recognised(NamedTuple):
    step: Step
    node: Node


class Gap(NamedTuple):
    state: State
    of_a: Segment
    of_b: Segment
    following: Node | None  # the layer of B that the gap leads to

    def difference(
        self, topic: str, cause: str | None, fix: str, kind: str = "bug", node: Node | None = None
    ) -> Difference:
        """Place a finding at a node of B or, if B does nothing here, at the one before."""
        b, of_b = self.state.b, self.of_b
        acting = [each for each in of_b.nodes if each.operation.lower() not in BOOKKEEPING]
        is_missing = topic.startswith("missing")
        node = node or next(iter(acting), None) or b.producers.get(of_b.end) or self.following
        name = node and (
            b.name_near(node, only_weights=is_missing) or (self.following and self.following.name)
        )
        fix = f"In {b.name}, {fix}." if cause else fix
        finding = Finding("forward", name or None, cause, kind, fix, node and node.place)
        in_b = tuple(of_b.nodes) or ((node,) if node else ())
        return Difference(topic, finding, tuple(self.of_a.nodes), in_b)


def differences(gap: Gap) -> list[Difference]:
    """Return the causes of a gap, or nothing if none is known."""
    return _unpaired_weights(gap) or _residual(gap) or _last_step(gap) or _operations(gap)


def unexplained(gap: Gap) -> Difference:
    """Say where a difference without a known cause lies, and how large it is."""
    state, of_a, of_b, _ = gap
    wanted, own = state.a.values[of_a.end], state.get(of_b.end)
    if own is None:
        size = "It could not be computed from the same values"
    elif own.size != wanted.size:
        size = f"The results have the shapes {wanted.shape} and {own.shape}"
    elif have_same_numbers(wanted, own):
        size = "The results have the same numbers, but in another order"
    else:
        arrangements = [wanted.reshape(own.shape), *axis_orders(wanted, own.shape)]
        smallest = min(relative_gap(each, own) for each in arrangements)
        size = f"The results differ by {smallest:.2g} of their largest entry"
    calls = [f"{each.graph.name} {_calls(each)}" for each in (of_a, of_b)]
    text = f"Up to here the models agree. Then {calls[0]}, and {calls[1]}. {size}."
    return gap.difference("unexplained", None, text)


def _calls(segment: Segment) -> str:
    names = [node.operation for node in segment.nodes if node.operation.lower() not in BOOKKEEPING]
    return f"calls {join_truncated(list(dict.fromkeys(names)))}" if names else "computes nothing"


def _unpaired_weights(gap: Gap) -> list[Difference]:
    state, of_a, of_b, following = gap
    a, b, names = state.a.name, state.b.name, (_weight_names(of_a), _weight_names(of_b))
    in_a, in_b = _nodes_with_weights(of_a), _nodes_with_weights(of_b)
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


def _residual(gap: Gap) -> list[Difference]:
    """Recognise sums whose terms differ."""
    state, of_a, of_b, _ = gap
    in_a = {state.index.groups[v][0]: v for v in _summands(of_a)}
    in_b = {state.index.groups[state.matches[v].value][0]: v for v in _summands(of_b)}
    if not in_a.keys() & in_b.keys() or in_a.keys() == in_b.keys():
        return []
    missing = [_origin(state, group) for group in in_a.keys() - in_b.keys()]
    extra = [_origin(state, group) for group in in_b.keys() - in_a.keys()]
    a, b = state.a.name, state.b.name
    if missing and extra:
        cause = f"The residual connection adds {missing[0]} in {a}, but {extra[0]} in {b}."
        return [gap.difference("other residual", cause, f"add {missing[0]}")]
    if missing:
        cause = f"{b} is missing a residual connection: {a} adds {join_with_and(missing)} here."
        return [gap.difference("missing residual", cause, "add that too")]
    cause = f"{b} has an extra residual connection: it adds {join_with_and(extra)} here."
    return [gap.difference("extra residual", cause, "leave that out")]


def _summands(segment: Segment) -> tuple[int, ...]:
    """Return the matched values whose sum a segment computes, if that is what it does."""
    end = segment.get(segment.end)
    arrays = {v: x for v in segment.sources[:6] if (x := segment.get(v)) is not None}
    arrays = {v: x for v, x in arrays.items() if end is not None and x.shape == end.shape}
    for count in range(1, len(arrays) + 1):
        for values in combinations(arrays, count):
            if end is not None and is_close(end, sum((arrays[v] for v in values), 0 * end)):
                return values
    return ()


def _origin(state: State, group: int) -> str:
    """Say which tensor a group of A's values is, in B's names."""
    values = [
        v for v, found in state.matches.items() if state.index.groups[found.value][0] == group
    ]
    if any(value in state.b.inputs for value in values):
        return "the model's input"
    for value in values:
        if layers := [node for node in state.b.consumers[value] if node.is_layer]:
            return f"the input of {layers[0].name}"
    return f"the output of {state.b.name_near(state.b.producers[values[0]])}"


def _last_step(gap: Gap) -> list[Difference]:
    """Recognise the last time step of a bidirectional layer, beside its two final states."""
    state, of_a, of_b, _ = gap
    takes_last_step = [_takes_last_step(segment) for segment in (of_a, of_b)]
    if takes_last_step[0] == takes_last_step[1]:
        return []
    one, other = (state.a, state.b) if takes_last_step[0] else (state.b, state.a)
    cause = (
        f"{one.name} takes the last time step of a bidirectional layer, at which the backward "
        f"direction has read only one step. {other.name} takes each direction's final state."
    )
    if other is state.b:
        fix = "take the whole sequence, and then its last step"
    elif state.b.framework == "keras":
        fix = "use return_sequences=False"
    else:
        fix = "use torch.cat([h[-2], h[-1]], dim=1), where h is the final state"
    return [gap.difference("last step", cause, fix)]


def _takes_last_step(segment: Segment) -> bool:
    end, graph = segment.get(segment.end), segment.graph
    for node in graph.layers_before([segment.end]):
        sequence = segment.get(node.outputs[0])
        if node.settings.get("reverse") and sequence is not None and end is not None:
            last, units = sequence[:, -1], sequence.shape[-1]
            if end.ndim == 2 and any(
                is_close(last, half) for half in (end[:, -units:], end[:, :units])
            ):
                return True
    return False


def _operations(gap: Gap) -> list[Difference]:
    """Recognise each side's operations, starting from a value that both have, and compare them."""
    state, of_a, of_b, _ = gap
    for source in of_b.sources:
        group = state.index.groups[state.matches[source].value]
        for source_of_a in (value for value in of_a.sources if value in group):
            in_a, in_b = _recognise(state, of_a, source_of_a), _recognise(state, of_b, source)
            if in_a is not None and in_b is not None and (found := _compare(gap, in_a, in_b)):
                return found
    return []


def _recognise(state: State, segment: Segment, source: int) -> list[Recognised] | None:
    """Split a segment into the fewest known operations, or return None if that can't be done."""
    found, nodes = list[Recognised](), segment.nodes[-MAX_CHAIN:]
    x, padded = segment.get(source), padded_positions(state.a)
    while nodes and x is not None:
        for at in reversed(range(len(nodes))):
            y = segment.get(segment.end if at == len(nodes) - 1 else nodes[at].outputs[0])
            if y is None or (at == 0 and nodes[0].is_layer):
                return None
            step = identify(x, y, padded) if not is_close(x, y) else None
            if step:
                acting = [n for n in nodes[: at + 1] if n.operation.lower() not in BOOKKEEPING]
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
        texts = [[repr(each.step) for each in side] for side in (in_a, in_b)]
    return [
        _step_difference(gap, theirs, own)
        for tag, *ends in SequenceMatcher(None, *texts).get_opcodes()
        if tag != "equal"
        for theirs, own in zip_longest(in_a[ends[0] : ends[1]], in_b[ends[2] : ends[3]])
    ]


def _step_difference(gap: Gap, theirs: Recognised | None, own: Recognised | None) -> Difference:
    a, b = gap.state.a, gap.state.b
    if own is None:
        assert theirs is not None
        cause = f"{a.name} applies {steps.describe(theirs.step)} here, and {b.name} doesn't."
        fix = f"add {steps.code(theirs.step, None, b.framework)}"
        return gap.difference(f"missing {steps.describe(theirs.step)}", cause, fix)
    if theirs is None:
        text, source = steps.describe(own.step), gap.state.get(gap.of_b.sources[0])
        squashes = own.step.kind == "softmax" or own.step.settings.get("name") == "sigmoid"
        if squashes and source is not None and ((source >= 0) & (source <= 1)).all():
            cause = f"{b.name} applies {text} twice, or to what are probabilities already."
        else:
            cause = f"{b.name} applies {text} here, and {a.name} doesn't."
        return gap.difference(f"extra {text}", cause, "remove it", node=own.node)

    words = [steps.describe(each.step) for each in (theirs, own)]
    cause = f"{a.name} applies {words[0]} here, and {b.name} applies {words[1]}."
    if words[0] == words[1]:
        cause = f"Both models apply {words[0]}, but not over the same axis."
    kind = "bug"
    if steps.have_same_name(theirs.step, own.step) and all(
        steps.is_default(each.step, graph.framework, each.node.layer_type)
        for each, graph in ((theirs, a), (own, b))
    ):
        kind, cause = "convention", f"{cause} Each is its framework's default."
    fix = f"use {steps.code(theirs.step, own.step, b.framework)}"
    return gap.difference(own.step.kind, cause, fix, kind, own.node)
