"""Causes in which the two models use other tensors, and not other operations."""

from itertools import combinations

from lockstep.check.frameworks.wording import for_framework
from lockstep.check.graph.graph import RECURRENT
from lockstep.check.graph.tolerance import is_close
from lockstep.check.ports.matching.difference import Difference
from lockstep.check.ports.matching.layouts import have_same_numbers
from lockstep.check.ports.matching.segment import Gap, Segment
from lockstep.check.ports.matching.state import State
from lockstep.core.text import join_with_and

MAX_SUMMANDS = 6
RECURRENT_OUTPUTS = ("sequence", "final state", "final cell state")
OTHER_ORDER_FIX = (
    "check how it is reshaped, transposed, flipped or shuffled. A view or a reshape moves no axis"
)


def differences(gap: Gap) -> list[Difference]:
    return _last_step(gap) or _other_tensor(gap) or _residual(gap)


def other_order(gap: Gap) -> Difference | None:
    """Recognise a tensor that has the right numbers in the wrong places."""
    state, own = gap.state, gap.state.get(gap.of_b.end)
    if own is None or not have_same_numbers(state.a.values[gap.of_a.end], own):
        return None
    cause = f"{state.b.name} has the same numbers here as {state.a.name}, but in another order."
    return gap.difference("arrangement", cause, OTHER_ORDER_FIX)


def _other_tensor(gap: Gap) -> list[Difference]:
    """Recognise that both models have both tensors, but each goes on with a different one."""
    state, of_a, of_b, _ = gap
    if of_a.nodes or of_b.end not in state.matches:
        return []
    a, b, groups = state.a.name, state.b.name, state.index.groups
    theirs, own = groups[of_a.end][0], groups[state.matches[of_b.end].value][0]
    wanted, used = _origin(state, theirs), _origin(state, own)
    if wanted == used:
        return []
    cause = f"{b} uses {used} here, where {a} uses {wanted}."
    return [gap.difference("other tensor", cause, f"use {wanted}", node=gap.following)]


def _residual(gap: Gap) -> list[Difference]:
    """Recognise sums whose terms differ."""
    state, of_a, of_b, _ = gap
    in_a = {state.index.groups[value][0] for value in _summands(of_a)}
    in_b = {state.index.groups[state.matches[value].value][0] for value in _summands(of_b)}
    if not in_a & in_b or in_a == in_b:
        return []
    missing, extra = (
        join_with_and([_origin(state, group) for group in groups] or [""])
        for groups in (in_a - in_b, in_b - in_a)
    )
    a, b = state.a.name, state.b.name
    if missing and extra:
        cause = f"The residual connection adds {missing} in {a}, but {extra} in {b}."
        return [gap.difference("other tensor", cause, f"add {missing}")]
    if missing:
        cause = f"{b} is missing a residual connection that {a} has."
        return [gap.difference("missing residual", cause, f"add {missing} here")]
    cause = f"{b} has an extra residual connection, which {a} lacks."
    return [gap.difference("extra residual", cause, f"don't add {extra} here")]


def _summands(segment: Segment) -> tuple[int, ...]:
    """Return the matched values whose sum a segment computes, if that is what it does."""
    if (end := segment.get(segment.end)) is None:
        return ()
    arrays = {v: x for v in segment.sources[:MAX_SUMMANDS] if (x := segment.get(v)) is not None}
    arrays = {value: x for value, x in arrays.items() if x.shape == end.shape}
    for count in range(1, len(arrays) + 1):
        for values in combinations(arrays, count):
            if is_close(end, sum((arrays[value] for value in values), 0 * end)):
                return values
    return ()


def _origin(state: State, group: int) -> str:
    """Say which tensor a group of A's values is, in B's names."""
    b, groups = state.b, state.index.groups
    values = [value for value, found in state.matches.items() if groups[found.value][0] == group]
    first = b.producers.get(values[0])
    if first is None:
        is_one_of_several = values[0] in b.inputs and b.inputs[1:]
        return (
            f"input {b.inputs.index(values[0]) + 1}" if is_one_of_several else "the model's input"
        )
    if first.kind in RECURRENT:
        parts = [
            n.weights["kernel"].variable
            for n in b.nodes
            if n.kind in RECURRENT and n.name == first.name
        ]
        part = f" ({first.weights['kernel'].variable})" * (len(set(parts)) > 1)
        return f"the {RECURRENT_OUTPUTS[first.outputs.index(values[0])]} of {first.name}{part}"
    layers = [node for value in values for node in b.consumers[value] if node in state.partners]
    if layers and not first.is_layer:
        return f"the input of {layers[0].name}"
    return f"the output of {b.name_near(first) or first.operation}"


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
    else:
        fix = for_framework(
            state.b.framework,
            "use return_sequences=False",
            "use torch.cat([h[-2], h[-1]], dim=1), where h is the final state",
            "use return_carry=True, and concatenate the two directions' last h",
        )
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
