"""Pairing the parameters that belong to no known layer, such as a position table."""

from collections.abc import Iterator
from itertools import islice, permutations

from lockstep.check.graph.graph import Node
from lockstep.check.graph.links import Link, Pairing, Term, transfer
from lockstep.check.graph.views import View
from lockstep.check.ports.matching.state import State

MAX_CHOICES = 6


def assign_parameters(state: State, node: Node) -> list[State]:
    """Return a state for each way of filling a node's parameters with those of A."""
    states = [state]
    for value in node.inputs:
        if value in state.b.parameters and value not in state.values:
            states = [choice for each in states for choice in _choices(each, node, value)]
    return states


def _choices(state: State, node: Node, value: int) -> Iterator[State]:
    view = state.b.parameters[value]
    if view.key in state.links:
        yield _filled(state, value)
        return
    candidates = list(islice(_candidates(state, view), MAX_CHOICES))
    for rank, candidate in enumerate(candidates):
        choice, name = state.fork(), node.layer if node.is_whole_layer else view.variable
        choice.rank += rank
        terms = (Term(candidate),), (Term(view),)
        choice.links[view.key] = Link(name, node.place, "parameter", *terms)
        yield _filled(choice, value)
    state.rank += len(candidates)
    state.values[value] = state.b.values[value]  # Perhaps A has no such parameter.
    yield state


def _filled(state: State, value: int) -> State:
    view = state.b.parameters[value]
    weights = transfer(Pairing([state.links[view.key]]), state.a.weights, state.b.weights)
    state.values[value] = view.read(weights)
    if value in state.b.activations:
        state.match(value)
    return state


def _candidates(state: State, view: View) -> Iterator[View]:
    """Yield A's free parameters of the same size, in each order of their axes that fits."""
    used, wanted = state.linked_in_a(), [length for length in view.shape if length != 1]
    for candidate in state.a.parameters.values():
        if candidate.size != view.size or candidate.key in used:
            continue
        used.add(candidate.key)
        squeezed = candidate.reshape(*(length for length in candidate.shape if length != 1))
        orders = [
            axes
            for axes in permutations(range(len(squeezed.shape)))
            if [squeezed.shape[axis] for axis in axes] == wanted
        ]
        for arranged in [squeezed.transpose(*axes) for axes in orders] or [squeezed]:
            yield arranged.reshape(*view.shape)
