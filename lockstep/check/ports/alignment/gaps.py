"""Explaining a gap: a value of B that should equal a value of A, and doesn't.

The difference lies between the two values and the last ones that did match. It is narrowed down by
putting each of A's values from that stretch in the place of each of B's, and computing the rest of
B again. The earliest replacement that closes the gap marks the operations that differ.
"""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from lockstep.check.graph.graph import Node
from lockstep.check.graph.tolerance import is_close
from lockstep.check.graph.views import Tensor
from lockstep.check.ports.causes import attention, operation_causes, tensor_causes
from lockstep.check.ports.matching.difference import UNPAIRED, Difference
from lockstep.check.ports.matching.layouts import axis_orders, have_same_numbers
from lockstep.check.ports.matching.padding import match_apart_from_padding
from lockstep.check.ports.matching.segment import Gap, Segment, segment_of_a, segment_of_b
from lockstep.check.ports.matching.state import FURTHER_LAYER_COST, UNEXPLAINED_COST, State

MAX_REPLACEMENTS = 150


class Replacement(NamedTuple):
    value: int  # of B
    value_of_a: int
    array: Tensor  # A's numbers, arranged as B would have them


def skipped_layers(state: State, value_of_a: int) -> list[Node]:
    """Return the layers of A, on the way to one of its values, that B has not gone through."""
    nodes = state.a.ancestors([value_of_a], stop=state.matched_in_a())
    return [node for node in nodes if node.weights and node not in state.settled]


def explain(
    state: State, value: int, value_of_a: int, following: Node | None, is_thorough: bool
) -> None:
    """Report why a value of B differs from one of A. `following` is the layer that it goes to."""
    gap = Gap(state, segment_of_a(state, value_of_a), segment_of_b(state, value), following)
    skipped, extra = skipped_layers(state, value_of_a), gap.of_b.extra_layers
    if state.get(value) is None and state.differences and not (skipped or extra):
        return  # B can't go on from A's tensor, because of a difference in shape that is known.
    if not (skipped or extra) and _closes_as_before(gap):
        return
    for difference in attention.differences(gap) or _narrow_down(gap, is_thorough):
        if difference.topic == "unexplained" and _follows_from_a_shape(gap):
            continue
        cost = 1.0 if difference.finding.cause else UNEXPLAINED_COST
        state.report(difference, 0 if difference.topic in UNPAIRED else cost)

    # B's extra layers were counted when they were passed.
    state.settled.update(skipped)
    state.cost += bool(skipped) + FURTHER_LAYER_COST * len(skipped[1:])
    if (skipped and extra) or gap.of_a.extra_parameters or gap.of_b.extra_parameters:
        state.cost += UNEXPLAINED_COST


def _closes_as_before(gap: Gap) -> bool:
    """Close a gap on a second branch from a value whose difference has been reported."""
    state = gap.state
    for value, (one, other) in product(gap.of_b.sources, state.equivalents):
        if one in state.index.groups[state.matches[value].value]:
            for replacement in _arrangements(state, value, other):
                if _closes(gap, [replacement]):
                    _replace(state, gap.of_b, [replacement], match=True)
                    return True
    return False


def _follows_from_a_shape(gap: Gap) -> bool:
    """Return whether the sizes differ, after a layer that has been found to mistake its axes."""
    own, wanted = gap.state.get(gap.of_b.end), gap.state.a.values[gap.of_a.end]
    has_wrong_axes = any(each.topic == "input" for each in gap.state.differences)
    return has_wrong_axes and own is not None and own.size != wanted.size


def carried_on(state: State, value: int, value_of_a: int) -> Iterator[State]:
    """Yield states in which a layer's input has A's numbers, unless it has them already."""
    if state.layout(value_of_a, value):
        yield state
        return
    for x in _row_orders(state.a.values[value_of_a], state.get(value)):
        successor = state.fork()
        successor.note_equivalent(value, value_of_a)
        successor.carry_on_from(value, x)
        yield successor


def _row_orders(wanted: Tensor, own: Tensor | None) -> list[Tensor]:
    """Return A's input of a layer in the forms that B may have it in: batch first or time first."""
    if own is None or own.size != wanted.size or own.shape[-1] != wanted.shape[-1]:
        return [wanted]
    forms = [wanted]
    if wanted.ndim == 3:
        forms.append(wanted.swapaxes(0, 1))
    elif own.ndim == 3:
        forms.append(wanted.reshape(own.shape[1], own.shape[0], -1).swapaxes(0, 1))
    fitting = [x for x in forms if x.ndim != own.ndim or x.shape == own.shape]
    return [x.reshape(own.shape) for x in fitting] or [wanted]


def _narrow_down(gap: Gap, is_thorough: bool) -> list[Difference]:
    """Return the causes that the first closing replacement shows, or else just where it lies."""
    state, closing = gap.state, []
    for replacements in _candidates(gap) if is_thorough else ():
        if not _closes(gap, replacements):
            continue
        parts = [
            gap._replace(of_a=segment_of_a(state, value_of_a), of_b=segment_of_b(state, value))
            for value, value_of_a, _ in replacements
        ]
        causes = [operation_causes.differences(part) for part in parts]
        if all(causes):
            _replace(state, gap.of_b, replacements, match=True)
            return [difference for found in causes for difference in found]
        closing.append((replacements, parts))
    if found := operation_causes.differences(gap):
        return found
    replacements, parts = closing[0] if closing else ([], [gap])
    found = [tensor_causes.other_order(p) or operation_causes.unexplained(p) for p in parts]
    _replace(state, gap.of_b, replacements, match=True)
    return found


def _closes(gap: Gap, replacements: list[Replacement]) -> bool:
    trial, value, value_of_a = gap.state.fork(), gap.of_b.end, gap.of_a.end
    _replace(trial, gap.of_b, replacements, match=any(n.kind == "concat" for n in gap.of_b.nodes))
    if (new := trial.get(value)) is None:
        return False
    trial.match(value)
    if layout := trial.layout(value_of_a, value):
        # A mere rearrangement has to leave the axes as the next layer needs them.
        old = gap.state.get(value)
        is_closed = layout.keeps_order or old is None or not have_same_numbers(old, new)
    else:
        is_closed = match_apart_from_padding(trial, value, [value_of_a])
    return is_closed and not any(_disables(gap, trial, each) for each in replacements)


def _disables(gap: Gap, trial: State, replacement: Replacement) -> bool:
    """Return whether B's own operation now has nothing left to do, as when it resizes twice."""
    before = gap.state.values[replacement.value]
    for value in gap.of_b.depths.keys() - {replacement.value, *gap.of_b.sources}:
        old, new = gap.state.get(value), trial.get(value)
        if old is None or new is None or have_same_numbers(old, before):
            continue
        if have_same_numbers(new, replacement.array):
            return True
    return False


def _replace(state: State, of_b: Segment, replacements: list[Replacement], match: bool) -> None:
    """Compute a segment again from the replaced values. Its sources get their own back after it."""
    sources = {value: state.values[value] for value in of_b.sources}
    changed = {each.value for each in replacements}
    for value, value_of_a, array in replacements:
        state.values[value] = array
        if value in sources:
            state.note_equivalent(value, value_of_a)
        elif match:
            state.match(value)
    for node in of_b.nodes:
        if changed.intersection(node.inputs) and not changed.intersection(node.outputs):
            state.run(node, match)
            changed.update(node.outputs)
    state.values.update(sources)


def _candidates(gap: Gap) -> Iterator[list[Replacement]]:
    """Yield single replacements, the earliest first, and then one for each branch at once."""
    state, of_a, of_b, _ = gap
    depths = [segment.meeting_points for segment in (of_b, of_a)]

    def lateness(pair: tuple[int, ...]) -> tuple[int, int]:
        """An operation that differs is tried before one that is missing, which it can mimic."""
        own, theirs = depths[0][pair[0]], depths[1][pair[1]]
        return max(own, 1) + max(theirs, 1), -own - theirs

    singles = (
        [replacement]
        for value, value_of_a in sorted(product(*depths), key=lateness)
        if value != of_b.end
        for replacement in _arrangements(state, value, value_of_a)
    )
    yield from islice(singles, MAX_REPLACEMENTS)

    def groups(values_of_a: list[int]) -> frozenset[int]:
        return frozenset(state.index.groups[value][0] for value in values_of_a)

    ends_of_a = {groups(segment_of_a(state, end).sources): end for end in of_a.branch_ends}
    branches = []
    for end in of_b.branch_ends:
        sources = groups([state.matches[v].value for v in segment_of_b(state, end).sources])
        if sources in ends_of_a:
            branches += _arrangements(state, end, ends_of_a[sources])[:1]
    if len(branches) > 1:
        yield branches


def _arrangements(state: State, value: int, value_of_a: int) -> list[Replacement]:
    """Return a value of A in the arrangements that B might have it in, the likeliest first."""
    own, wanted = state.get(value), state.a.values[value_of_a]
    if own is None or own.dtype.kind != "f" or wanted.dtype.kind != "f":
        return []
    arrays = list(axis_orders(wanted, own.shape))[:2]
    if own.ndim == wanted.ndim > 2 and len(own) == len(wanted):
        # Images of different sizes still have their channels either first or last.
        moves = [(1, 1), (-1, -1)]
        if (state.a.framework == "torch") != (state.b.framework == "torch"):
            moves.insert(0, (-1, 1) if state.b.framework == "torch" else (1, -1))
        moved = [np.moveaxis(wanted, *move) for move in moves]
        alike = [
            x for x, (_, axis) in zip(moved, moves, strict=True) if x.shape[axis] == own.shape[axis]
        ]
        arrays = [x for x in alike[:1] if x.shape == own.shape] + arrays if arrays else alike
    elif not arrays and own.size == wanted.size:
        arrays = [wanted.reshape(own.shape)]
    return [Replacement(value, value_of_a, x) for x in arrays if not is_close(x, own)]
