"""Following model B node by node, and pairing its layers with A's by their inputs.

Several layers of A may get the same input, as a query, a key and a value do, and a difference may
have several readings. All such choices are followed side by side, as in a beam search. A wrong one
soon leads to a layer whose input A doesn't have, and is dropped.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from lockstep.check.graph.graph import Graph, Node
from lockstep.check.ports.alignment import gaps, orders, outputs
from lockstep.check.ports.alignment.corrections import correct_layers
from lockstep.check.ports.alignment.pairing import fits, likeliest_first
from lockstep.check.ports.alignment.parameters import assign_parameters
from lockstep.check.ports.alignment.reconcile import reconcile
from lockstep.check.ports.alignment.rows import pair_by_rows
from lockstep.check.ports.causes import layer_causes
from lockstep.check.ports.matching.layouts import ValueIndex, have_same_numbers, is_permutation
from lockstep.check.ports.matching.padding import (
    match_apart_from_padding,
    match_dropout_inputs,
    padded_positions,
)
from lockstep.check.ports.matching.state import FURTHER_LAYER_COST, UNEXPLAINED_COST, State

BEAM_WIDTH = 24
COST_MARGIN = 2.5  # A reading that needs this many more differences than the best is dropped.
MAX_EXPLAINED = 6  # states for which one gap is explained
MAX_SEARCHED = 3  # of those, the ones for which it is narrowed down too
MAX_CANDIDATES = 3  # layers of A that a layer of B is tried as, if none has its input

Advance = Callable[[State], list[State]]
Recover = Callable[[State, bool], list[State]]  # The flag says whether to search thoroughly.


def align(a: Graph, b: Graph) -> State:
    """Return the pairing of the two graphs that needs the fewest differences."""
    a, b = reconcile(a, b)
    start = State(a, b, ValueIndex(a))
    start.orders += [np.argsort(x) for x in a.values.values() if is_permutation(x)]  # A may sort.
    for value in b.activations - b.producers.keys() - b.parameters.keys():
        start.carry_on_from(value, b.values[value])
    last_uses = {value: at for at, node in enumerate(b.nodes) for value in node.inputs}
    last_uses |= dict.fromkeys(b.outputs, len(b.nodes))

    states = [start]
    for position, node in enumerate(b.nodes):
        states = [choice for state in states for choice in assign_parameters(state, node)]
        if node.is_layer:
            states = _advance(states, partial(_pair_exactly, node), partial(_pair_anyway, node))
        else:
            for state in states:
                state.run(node)
                orders.follow_pixel_shuffle(state, node)
                orders.follow_pixel_unshuffle(state, node)
        if len(states) > 1:
            states = _best(states, [v for v, last in last_uses.items() if last > position])
    [best, *_] = _best(_advance(states, outputs.pair_exactly, outputs.pair_anyway), b.outputs)
    outputs.report_unpaired(best)
    match_dropout_inputs(best)
    return best


def _advance(states: list[State], exactly: Advance, anyway: Recover) -> list[State]:
    """A state that meets a gap is dropped if another with the same differences meets none."""
    results = [(state, exactly(state)) for state in states]
    advanced = [successor for _, successors in results for successor in successors]
    fine = {_reading(state) for state, successors in results if successors}
    stuck = [state for state, found in results if not found and _reading(state) not in fine]
    for number, state in enumerate(stuck[:MAX_EXPLAINED]):
        if _reading(state) not in fine:
            advanced += (successors := anyway(state, number < MAX_SEARCHED))
            if any(
                each.cost <= state.cost + 1 and each.differences != state.differences
                for each in successors
            ):
                fine.add(_reading(state))  # One known cause explains it.
    return advanced


def _reading(state: State) -> tuple[object, ...]:
    unpaired = (node for node in state.setups if node not in state.partners)
    return (*(each.finding for each in state.differences), *unpaired)


def _best(states: list[State], live_values: list[int]) -> list[State]:
    """Keep the cheapest states, and only one of those that would go on alike."""
    states = sorted(
        states, key=lambda state: (round(state.cost, 6), -len(state.matches), state.rank)
    )
    distinct: dict[object, State] = {}
    for state in states:
        if state.cost <= states[0].cost + COST_MARGIN:
            found = [_fingerprint(state, value) for value in live_values if value in state.values]
            used = frozenset(state.settled), frozenset(state.linked_in_a())
            distinct.setdefault((*found, *used), state)
    return list(distinct.values())[:BEAM_WIDTH]


def _fingerprint(state: State, value: int) -> object:
    if found := state.matches.get(value):
        return found.value, found.layout.shape, found.layout.axes
    return id(state.values[value])


def _pair_exactly(node: Node, state: State) -> list[State]:
    """Pair a layer with each layer of A that fits it and has the same input."""
    candidates = _with_same_input(state, node, partial(fits, node))
    is_found = any(_reads_alike(state, node, each) for each in candidates)
    if not is_found and padded_positions(state.a, state.b):
        state, inputs = state.fork(), [layer.inputs[0] for layer in _nearest(state, node)]
        if match_apart_from_padding(state, node.inputs[0], inputs):
            candidates = _with_same_input(state, node, partial(fits, node))
    if not candidates and not node.weights:  # A may compute this norm by hand.
        state.run(node)
        return [state]
    successors = []
    for rank, partner in enumerate(likeliest_first(state, node, candidates)):
        successor = state.fork()
        successor.rank += rank
        if orders.pair_in_any_order(successor, node, partner):
            successors.append(successor)
    return successors or pair_by_rows(state, node)


def _reads_alike(state: State, node: Node, partner: Node) -> bool:
    """Return whether two layers, if they are recurrent, read the same steps in one direction.

    Reversing by hand moves or zeroes the padding, so that their inputs may only seem the same.
    """
    if node.family != "recurrent":
        return True
    is_same_direction = node.settings["reverse"] == partner.settings["reverse"]
    return is_same_direction and state.layout(partner.inputs[0], node.inputs[0]) is not None


def _with_same_input(state: State, node: Node, accepts: Callable[[Node], bool]) -> list[Node]:
    x = state.get(node.inputs[0])
    values = [] if x is None else state.index.similar(x)
    layers = (each for value in values for each in state.a.consumers[value] if each.is_layer)
    return [
        layer
        for layer in dict.fromkeys(layers)
        if layer.inputs[0] in values and layer not in state.settled and accepts(layer)
    ]


def _nearest(state: State, node: Node) -> list[Node]:
    """Return the free layers of A that a layer may stand for, the likeliest first.

    Those that fit come first, unless other layers would have to be skipped to get to them.
    """
    free = [each for each in state.a.nodes if each.is_layer and each not in state.settled]
    limit = 4 * MAX_CANDIDATES
    fitting = likeliest_first(state, node, [each for each in free if fits(node, each)][:limit])
    skips = {each: len(gaps.skipped_layers(state, each.inputs[0])) for each in fitting}
    if all(skips.values()):
        resized = [each for each in free if each.kind == node.kind and each not in skips][:limit]
        ready = (each for each in resized if not gaps.skipped_layers(state, each.inputs[0]))
        skips = dict.fromkeys(list(ready)[:1], 0) | skips
    return sorted(skips, key=skips.__getitem__)[:MAX_CANDIDATES]


def _pair_anyway(node: Node, state: State, is_thorough: bool) -> list[State]:
    """Go on past a layer whose input A doesn't have, in each way that might be right."""
    corrected = state.fork()
    correct_layers(corrected, node.inputs[0], lambda trial: _has_partner(trial, node))
    if _has_partner(corrected, node):
        return _pair_exactly(node, corrected)
    explained = list(_after_explaining(corrected, node, is_thorough))
    new = [each.differences[len(corrected.differences) :] for each in explained]
    if (
        new
        and corrected.corrections.keys() != state.corrections.keys()
        and all(found and not found[-1].finding.cause for found in new)
    ):
        # A layer's padding or mask is no cause by itself, as B may crop or gather afterwards.
        corrected = state.fork()
        correct_layers(corrected, node.inputs[0], lambda trial: False, only_certain=True)
        explained = list(_after_explaining(corrected, node, is_thorough))
    return [*explained, *_as_other_layer(corrected, node), _as_extra(state, node)]


def _has_partner(state: State, node: Node) -> bool:
    return bool(_pair_exactly(node, state.fork()))


def _after_explaining(state: State, node: Node, is_thorough: bool) -> Iterator[State]:
    """Try the likeliest layers of A. Skip none of A's if the gap has a known cause without that."""
    is_explained = False
    for rank, partner in enumerate(_nearest(state, node)):
        if is_explained and gaps.skipped_layers(state, partner.inputs[0]):
            return
        if not fits(node, partner) and state.layout(partner.inputs[0], node.inputs[0]):
            continue  # There is no gap. The layers themselves differ.
        explained, value, value_of_a = state.fork(), node.inputs[0], partner.inputs[0]
        explained.rank += rank
        gaps.explain(explained, value, value_of_a, node, is_thorough)
        for successor in gaps.carried_on(explained, value, value_of_a):
            if fits(node, partner):
                yield from _pair_exactly(node, successor)
            else:
                yield from _as_other_layer(successor, node)
        is_explained |= fits(node, partner) and explained.cost <= state.cost + 1


def _as_other_layer(state: State, node: Node) -> Iterator[State]:
    """Pair a layer with one of another size or kind, and carry on from that one's output."""
    for partner in _with_same_input(state, node, lambda other: other.family == node.family):
        x, input_of_a = state.values[node.inputs[0]], state.a.values[partner.inputs[0]]
        if fits(node, partner) or not have_same_numbers(x, input_of_a):
            continue
        successor = state.fork()
        successor.partners[node] = partner
        successor.settled.add(partner)
        if difference := layer_causes.other_layer(successor, node, partner):
            successor.report(difference)
        for value, value_of_a in zip(node.outputs, partner.outputs, strict=False):
            successor.carry_on_from(value, state.a.values[value_of_a])
        yield successor


def _as_extra(state: State, node: Node) -> State:
    """Let a layer compute with its own weights. The next gap will report it."""
    state = state.fork()
    follows_extra = any(each not in state.partners for each in state.b.layers_before(node.inputs))
    if follows_extra:
        state.cost += FURTHER_LAYER_COST
    else:
        state.cost += 1 if node.inputs[0] in state.matches else 1 + UNEXPLAINED_COST
    state.setups[node] = state.own_setup(node)
    state.run(node)
    return state
