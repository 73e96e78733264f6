"""Pairing the outputs of the two models."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lockstep.check.graph.functions import log_softmax, sigmoid, softmax
from lockstep.check.graph.graph import Graph
from lockstep.check.graph.links import OutputPair
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.alignment import gaps, orders
from lockstep.check.ports.alignment.corrections import correct_layers
from lockstep.check.ports.matching.difference import Difference
from lockstep.check.ports.matching.layouts import axis_orders
from lockstep.check.ports.matching.padding import match_apart_from_padding
from lockstep.check.ports.matching.segment import segment_of_a, segment_of_b
from lockstep.check.ports.matching.state import State
from lockstep.check.report import Finding
from lockstep.core.text import join_truncated

# Each takes the axis of the classes.
OUTPUT_ACTIVATIONS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "exp": lambda x, axis: np.exp(x),
    "softmax": softmax,
    "log_softmax": log_softmax,
    "sigmoid": lambda x, axis: sigmoid(x),
}


def pair_exactly(state: State) -> list[State]:
    state = state.fork()
    found = [_match(state, a, b) for a, b in _counterparts(state)]
    state.outputs = [pair for pair in found if pair]
    return [state] if all(found) else []


def pair_anyway(state: State, is_thorough: bool) -> list[State]:
    state, counterparts = state.fork(), _counterparts(state)
    by_value = _by_value(state)
    if by_value != counterparts and all(_is_paired(state, a, b) for a, b in by_value):
        _report_swap(state, sorted(set(by_value) - set(counterparts)))
        counterparts = by_value
    for a, b in counterparts:
        value_of_a, value = state.a.outputs[a], state.b.outputs[b]
        is_paired = partial(_is_paired, a=a, b=b)
        if not is_paired(state) and match_apart_from_padding(state, value, [value_of_a]):
            fix = "Leave those positions out of the loss and the predictions, in both models."
            _report(state, b, "convention", "The outputs differ at padded positions only.", fix)
        if not is_paired(state):
            correct_layers(state, value, is_paired)
        if not (is_paired(state) or orders.reorder_outputs_before(state, value, value_of_a)):
            own = state.get(value)
            gaps.explain(state, value, value_of_a, None, is_thorough)
            if not is_paired(state):
                wanted = state.a.values[value_of_a]
                shape = wanted.shape if own is None else own.shape
                state.carry_on_from(value, next(axis_orders(wanted, shape), wanted))
        state.outputs += filter(None, [_match(state, a, b)])
    return [state]


def report_unpaired(state: State) -> None:
    """Name the outputs that only one model has. They are not checked if they have own weights."""
    sides = (
        (state.a, {pair.a for pair in state.outputs}, segment_of_a),
        (state.b, {pair.b for pair in state.outputs}, segment_of_b),
    )
    for graph, paired, segment_of in sides if len(state.a.outputs) != len(state.b.outputs) else ():
        for at in sorted(set(range(len(graph.outputs))) - paired):
            text = f"output {_label(graph, at)} of {graph.name}, which the other model lacks"
            if layers := tuple(segment_of(state, graph.outputs[at]).extra_layers):
                names = join_truncated([layer.name for layer in layers])
                finding = Finding("forward", None, f"{text}, and its layers {names}", "bug", "")
                state.report(Difference("unpaired output", finding))
            else:
                state.notes.append(f"Nothing was compared with {text}.")


def _label(graph: Graph, at: int) -> str:
    name = graph.output_names[at] if graph.output_names else None
    return repr(name) if name else str(at + 1)


def _is_paired(state: State, a: int, b: int) -> bool:
    return _match(state.fork(), a, b) is not None


def _counterparts(state: State) -> list[tuple[int, int]]:
    """Say which output of B stands for which of A: by key or position, or else by value."""
    of_a = [state.a.values[value] for value in state.a.outputs]
    of_b = [state.b.values[value] for value in state.b.outputs]
    names_in_a, names_in_b = state.a.output_names, state.b.output_names
    if len(set(names_in_a)) == len(of_a) > 1 and set(names_in_a) == set(names_in_b):
        return [(at, names_in_b.index(name)) for at, name in enumerate(names_in_a)]
    if not any(names_in_a + names_in_b) and [each.size for each in of_a] == [
        each.size for each in of_b
    ]:
        return [(at, at) for at in range(len(of_a))]
    return _by_value(state)


def _by_value(state: State) -> list[tuple[int, int]]:
    of_a, of_b = ([graph.values[value] for value in graph.outputs] for graph in (state.a, state.b))
    candidates = sorted(
        (not _is_paired(state, a, b), of_a[a].size != of_b[b].size, a, b)
        for a, b in np.ndindex(len(of_a), len(of_b))
    )
    chosen: dict[int, int] = {}
    for *_, a, b in candidates:
        if a not in chosen and b not in chosen.values():
            chosen[a] = b
    return sorted(chosen.items())


def _match(state: State, a: int, b: int) -> OutputPair | None:
    """Pair two outputs that are equal, or that are the probabilities and the logits of one."""
    wanted, own = state.a.values[state.a.outputs[a]], state.get(state.b.outputs[b])
    if own is None or own.size != wanted.size:
        return None
    positions = np.arange(wanted.size).reshape(wanted.shape)
    arrangements = [positions.reshape(own.shape), *axis_orders(positions, own.shape)]
    for indices in arrangements:
        if is_close(wanted.ravel()[indices], own):
            return OutputPair(a, b, indices)
    node = state.b.producers.get(state.b.outputs[b])
    where = (state.b.name_near(node), node.place) if node else (None, None)
    for indices in arrangements:
        theirs = wanted.ravel()[indices]
        if not _is_squashed(state.b, b) and (found := _activations_between(own, theirs)):
            return OutputPair(a, b, indices, found[0][0], None, found[0][1], *where)
        if not _is_squashed(state.a, a) and (found := _activations_between(theirs, own)):
            return OutputPair(a, b, indices, None, *found[0], *where)
    return None


def _is_squashed(graph: Graph, at: int) -> bool:
    """Return whether an output comes from a softmax or a sigmoid, so that another is a second."""
    return graph.last_operation([graph.outputs[at]]).lower() in ("softmax", "sigmoid")


def _activations_between(logits: Tensor, probabilities: Tensor) -> list[tuple[str, int]]:
    """Return the activations that turn logits into these probabilities, each with its axis."""
    axes = range(min(1, logits.ndim - 1), logits.ndim)[::-1]
    if logits.dtype.kind != "f":
        return []
    with np.errstate(all="ignore"):
        return [
            (name, axis)
            for name, activation in OUTPUT_ACTIVATIONS.items()
            for axis in axes
            if (logits.shape[axis] > 1 or name == "sigmoid")
            and is_close(probabilities, activation(logits, axis))
            and (name != "exp" or np.allclose(probabilities.sum(axis), 1))
        ]


def _report_swap(state: State, pairs: list[tuple[int, int]]) -> None:
    a, b = pairs[0]
    cause = (
        f"The outputs are in another order: output {_label(state.b, b)} of {state.b.name} is "
        f"output {_label(state.a, a)} of {state.a.name}."
    )
    _report(state, b, "bug", cause, f"In {state.b.name}, return them as {state.a.name} does.")


def _report(state: State, b: int, kind: str, cause: str, fix: str) -> None:
    finding = Finding("forward", None, cause, kind, fix)
    if node := state.b.producers.get(state.b.outputs[b]):
        finding = finding._replace(layer=state.b.name_near(node), place=node.place)
    state.report(Difference("output", finding))
