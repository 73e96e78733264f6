"""Explaining a gap: a value of B that should equal a value of A, and doesn't.

The difference lies between the two values and the last ones that did match. It is narrowed down by
putting each of A's values from that stretch in the place of each of B's, and computing the rest of
B again. The earliest replacement that closes the gap marks the operations that differ.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from lockstep.check.graph.graph import RECURRENT, Node
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor
from lockstep.check.ports import attention, layer_causes, operation_causes
from lockstep.check.ports.difference import UNPAIRED
from lockstep.check.ports.layouts import axis_orders
from lockstep.check.ports.operation_causes import Gap
from lockstep.check.ports.segment import Segment, padded_positions, segment_of_a, segment_of_b
from lockstep.check.ports.state import Setup, State

FURTHER_LAYER_COST = 0.3  # of each layer after the first, in a block that only one model has
UNEXPLAINED_COST = 1.8
MAX_REPLACEMENTS = 150
MAX_CORRECTIONS_TRIED_ALONE = 8


class Replacement(NamedTuple):
    value: int  # of B
    value_of_a: int
    array: Tensor  # A's numbers, arranged as B would have them


def ignore_padded_positions(state: State, value: int, candidates: list[int]) -> bool:
    """Carry on from the one of A's values that differs from B's only where the input is padded."""
    x = state.get(value)
    if x is None:
        return False
    for mask, wanted in product(
        padded_positions(state.a), map(state.a.values.__getitem__, candidates)
    ):
        if wanted.size != x.size or wanted.shape[-1] * mask.size != x.size:
            continue
        rows = np.arange(mask.size).reshape(mask.shape)
        for rows_of_a, rows_of_b in product((rows, rows.T), repeat=2):
            arranged = wanted.reshape(mask.size, -1)[np.argsort(rows_of_a, axis=None)][
                rows_of_b.ravel()
            ]
            is_real = ~mask.ravel()[rows_of_b.ravel()]
            if is_close(arranged[is_real], x.reshape(mask.size, -1)[is_real]):
                state.carry_on_from(value, arranged.reshape(x.shape))
                return True
    return False


def skipped_layers(state: State, value_of_a: int, matched: set[int]) -> list[Node]:
    nodes = state.a.ancestors([value_of_a], stop=matched)
    return [node for node in nodes if node.weights and node not in state.settled]


def correct_layers(state: State, value: int, is_closed: Callable[[State], bool]) -> None:
    """Apply and report the corrections of the layers before a gap, or just those that close it."""
    nodes = state.b.ancestors([value], stop=state.matches)
    needed = [(node, name) for node in nodes for name in state.corrections.get(node, {})]

    def closes(corrections: list[tuple[Node, str]]) -> bool:
        return is_closed(_corrected(state.fork(), nodes, corrections))

    if not needed:
        return
    if not closes(needed):
        needed = [(node, name) for node, name in needed if name != "zeroes_masked"]
    elif len(needed) <= MAX_CORRECTIONS_TRIED_ALONE:
        for correction in reversed(needed):
            fewer = [each for each in needed if each != correction]
            needed = fewer if fewer and closes(fewer) else needed
    _corrected(state, nodes, needed)
    for node, name in needed:
        if name == "padding" and (node, "dilation") in needed:
            continue  # It follows from the dilation.
        state.report(layer_causes.setting(state, node, state.partners[node], name))
    for node, _ in needed:
        state.corrections.pop(node, None)


def _corrected(state: State, nodes: list[Node], corrections: list[tuple[Node, str]]) -> State:
    for node, name in corrections:
        settings, weights, x = state.setups[node]
        wanted = state.corrections[node][name]
        if name in ("scale", "bias"):
            weights = weights | {name: wanted}
            weights.pop("recurrent_bias", None)
        elif name == "input":
            x = wanted
        else:
            settings = settings | {name: wanted}
        if name == "reset_after":  # That form of GRU can't add its two biases together.
            views = state.partners[node].weights.items()
            weights = weights | {r: v.read(state.a.weights) for r, v in views if "bias" in r}
        state.setups[node] = Setup(settings, weights, x)
    for node in nodes:
        state.run(node)
        sequence = state.get(node.outputs[0])
        if (node, "input") in corrections and node.kind in RECURRENT and sequence is not None:
            # B took the batch for the time, and expects its sequence back in that arrangement.
            state.carry_on_from(node.outputs[0], sequence.swapaxes(0, 1))
    return state


def explain(state: State, value: int, value_of_a: int, following: Node | None) -> None:
    """Report why a value of B differs from one of A."""
    of_a, of_b = segment_of_a(state, value_of_a), segment_of_b(state, value)
    skipped = skipped_layers(state, value_of_a, state.matched_in_a())
    if state.get(value) is None and state.differences and not skipped and not of_b.extra_layers:
        pass  # B could not go on from A's tensor after an earlier difference in shape.
    elif found := attention.differences(Gap(state, of_a, of_b, following)):
        for difference in found:
            state.report(difference)
    else:
        _explain_by_replacing(state, of_a, of_b, following)
    state.settled.update(skipped)
    state.cost += UNEXPLAINED_COST * bool(of_a.extra_parameters or of_b.extra_parameters)
    state.cost += UNEXPLAINED_COST * bool(skipped and of_b.extra_layers)
    state.cost += bool(skipped) + FURTHER_LAYER_COST * max(len(skipped) - 1, 0)


def carried_on(state: State, value: int, value_of_a: int) -> Iterator[State]:
    """Yield states in which a layer's input has A's numbers, unless it has them already."""
    if state.layout(value_of_a, value):
        yield state
        return
    for x in _row_orders(state.a.values[value_of_a], state.get(value)):
        successor = state.fork()
        successor.carry_on_from(value, x)
        yield successor


def _row_orders(wanted: Tensor, own: Tensor | None) -> list[Tensor]:
    """Return A's input of a layer in the forms that B may have it in: batch first or time first."""
    if own is None or own.size != wanted.size or own.shape[-1] != wanted.shape[-1]:
        return [wanted]
    swapped = [wanted.swapaxes(0, 1)] if wanted.ndim == 3 else []
    if wanted.ndim == 2 and own.ndim == 3:
        swapped = [wanted.reshape(own.shape[1], own.shape[0], -1).swapaxes(0, 1)]
    forms = [
        each for each in [wanted, *swapped] if own.ndim != each.ndim or own.shape == each.shape
    ]
    return [each.reshape(own.shape) for each in forms] or [wanted]


def _explain_by_replacing(
    state: State, of_a: Segment, of_b: Segment, following: Node | None
) -> None:
    """Use the first replacement for which a cause is known or, failing that, the very first."""
    closing = []
    for replacements in _candidates(state, of_a, of_b):
        if not _replaced(state.fork(), of_b, replacements, match=False).is_closed(of_a):
            continue
        segments = [
            (segment_of_a(state, each.value_of_a), segment_of_b(state, each.value))
            for each in replacements
        ]
        causes = [operation_causes.differences(Gap(state, *pair, following)) for pair in segments]
        closing.append((replacements, segments, causes))
        if all(causes):
            closing.reverse()
            break
    else:
        whole = operation_causes.differences(Gap(state, of_a, of_b, following))
        if whole or not closing:
            closing = [([], [(of_a, of_b)], [whole])]

    replacements, segments, causes = closing[0]
    for pair, found in zip(segments, causes, strict=True):
        for difference in found:
            # The cost of a layer that only one model has is counted when it is skipped.
            state.report(difference, 0 if difference.topic in UNPAIRED else 1)
        if not found:
            state.report(
                operation_causes.unexplained(Gap(state, *pair, following)), UNEXPLAINED_COST
            )
    if replacements:
        _replaced(state, of_b, replacements, match=True)


class _Result(NamedTuple):
    state: State
    value: int

    def is_closed(self, of_a: Segment) -> bool:
        state, value = self
        if value not in state.values:
            return False
        state.match(value)
        return bool(state.layout(of_a.end, value)) or ignore_padded_positions(
            state, value, [of_a.end]
        )


def _replaced(state: State, of_b: Segment, replacements: list[Replacement], match: bool) -> _Result:
    """Compute a segment again from the replaced values. Matched values keep their own after it."""
    kept = {r.value: state.values[r.value] for r in replacements if r.value in state.matches}
    changed = {each.value for each in replacements}
    for value, _, array in replacements:
        state.values[value] = array
        if match and value not in kept:
            state.match(value)
    state.matches.pop(of_b.end, None)
    for node in of_b.nodes:
        if changed.intersection(node.inputs) and not changed.intersection(node.outputs):
            state.run(node, match)
            changed.update(node.outputs)
    state.values.update({value: array for value, array in kept.items() if value != of_b.end})
    return _Result(state, of_b.end)


def _candidates(state: State, of_a: Segment, of_b: Segment) -> Iterator[list[Replacement]]:
    """Yield single replacements, the earliest first, and then one for each branch at once."""
    pairs = sorted(
        product(enumerate(of_b.values), enumerate(of_a.values)),
        key=lambda pair: pair[0][0] + pair[1][0],
    )
    singles = (
        [replacement]
        for (_, value), (_, value_of_a) in pairs
        if value != of_b.end and not (value in of_b.sources and value_of_a in of_a.sources)
        for replacement in _arrangements(state, value, value_of_a)
    )
    yield from (single for single, _ in zip(singles, range(MAX_REPLACEMENTS), strict=False))

    by_source = {_source_group(state, segment_of_a(state, v), True): v for v in of_a.branch_ends}
    branches = []
    for value in of_b.branch_ends:
        value_of_a = by_source.get(_source_group(state, segment_of_b(state, value), False))
        if value_of_a is not None:
            branches += list(_arrangements(state, value, value_of_a))[:1]
    if len(branches) > 1:
        yield branches


def _source_group(state: State, segment: Segment, is_of_a: bool) -> frozenset[int]:
    values = segment.sources if is_of_a else [state.matches[v].value for v in segment.sources]
    return frozenset(state.index.groups[value][0] for value in values)


def _arrangements(state: State, value: int, value_of_a: int) -> Iterator[Replacement]:
    """Yield a value of A in the arrangements that B might have it in, the likeliest first."""
    own, wanted = state.get(value), state.a.values[value_of_a]
    if own is None or own.dtype.kind != "f" or wanted.dtype.kind != "f":
        return
    arrays = list(axis_orders(wanted, own.shape))[:2]
    if own.ndim == wanted.ndim > 2:
        # If their sizes differ, the images still have their channels either first or last.
        moved = [np.moveaxis(wanted, -1, 1), np.moveaxis(wanted, 1, -1), wanted]
        kept = [1, -1, 1 if wanted.shape[1] == own.shape[1] else -1]
        is_moved = state.a.framework != state.b.framework
        usual = [0] if state.b.framework == "torch" else [1]
        for at in (usual if is_moved and own.ndim > 3 else []) + ([] if arrays else [0, 1, 2]):
            if moved[at].shape[kept[at]] == own.shape[kept[at]] and len(wanted) == len(own):
                arrays.insert(0, moved[at])
    elif not arrays and own.size == wanted.size:
        arrays = [wanted.reshape(own.shape)]
    yield from (Replacement(value, value_of_a, array) for array in arrays)
