"""Confirming that a setting of a layer is a cause: changing it to A's must close a gap."""

from collections.abc import Callable

from lockstep.check.graph.graph import Node
from lockstep.check.ports.causes import layer_causes
from lockstep.check.ports.matching.state import State

MAX_TRIED_ALONE = 8
MAY_BE_UNDONE = ("padding", "mask", "zeroes_masked")  # by cropping, or by picking a step
FOLLOWS_FROM = {"padding": "dilation", "zeroes_masked": "mask"}


def correct_layers(
    state: State, value: int, is_closed: Callable[[State], bool], only_certain: bool = False
) -> None:
    """Apply and report the corrections of the layers before a gap, or just those that close it.

    If none do, all are applied. `only_certain` then leaves out those that B may undo further on.
    """
    for node in state.b.ancestors([value], stop=state.matches):
        state.run(node)  # What it starts from may have been corrected since it ran.
    nodes = state.b.ancestors([value], stop=state.matches)
    every = [(node, name) for node in nodes for name in state.corrections.get(node, {})]
    if not every:
        return

    def closes(corrections: list[tuple[Node, str]]) -> bool:
        return bool(corrections) and is_closed(_corrected(state.fork(), nodes, corrections))

    certain = [(node, name) for node, name in every if name not in MAY_BE_UNDONE]
    if needed := next(filter(closes, (certain, every)), []):
        for correction in reversed(needed) if len(needed) <= MAX_TRIED_ALONE else ():
            fewer = [each for each in needed if each != correction]
            needed = fewer if closes(fewer) else needed
    else:
        needed = certain if only_certain else [each for each in every if each[1] != "zeroes_masked"]
    _corrected(state, nodes, needed)
    for node, name in needed:
        if (node, FOLLOWS_FROM.get(name)) not in needed:
            state.report(layer_causes.setting(state, node, state.partners[node], name))
    for node, _ in needed:
        state.corrections.pop(node, None)


def _corrected(state: State, nodes: list[Node], corrections: list[tuple[Node, str]]) -> State:
    for node, name in corrections:
        setup, wanted = state.setups[node], state.corrections[node][name]
        if name in layer_causes.OPTIONAL_WEIGHTS:
            summed = "recurrent_bias" if name == "bias" else None
            weights = {role: x for role, x in setup.weights.items() if role != summed}
            setup = setup._replace(weights=weights | {name: wanted})
        elif name in ("input", "initial_state"):
            setup = setup._replace(**{"x" if name == "input" else name: wanted})
        else:
            setup = setup._replace(settings=setup.settings | {name: wanted})
        if name == "mask":  # Without a mask, the lengths say where a backward layer starts.
            lengths = state.partners[node].settings["lengths"]
            setup = setup._replace(settings=setup.settings | {"lengths": lengths})
        if name == "reset_after":  # That form of GRU can't add its two biases together.
            views = state.partners[node].weights.items()
            biases = {role: view.read(state.a.weights) for role, view in views if "bias" in role}
            setup = setup._replace(weights=setup.weights | biases)
        state.setups[node] = setup
    for node in nodes:
        state.run(node)
        sequence = state.get(node.outputs[0])
        if (
            (node, "input") in corrections
            and sequence is not None
            and layer_causes.swaps_batch_and_time(state, node)
        ):
            # B took the batch for the time, and expects its sequence back in that arrangement.
            state.carry_on_from(node.outputs[0], sequence.swapaxes(0, 1))
    return state
