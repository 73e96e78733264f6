"""Tracing a model with random weights, and aligning it. These run in the model's own process."""

import pickle
from dataclasses import dataclass, replace
from random import getstate

import numpy as np

from lockstep.check.frameworks.model import Inputs, Masks, Model
from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.links import Link, Pairing, transfer
from lockstep.check.graph.simplify import simplify
from lockstep.check.graph.views import Tensor, View, Weights
from lockstep.check.ports import dropout, norms
from lockstep.check.ports.alignment.search import align
from lockstep.check.ports.matching.difference import (
    UNCONFIRMED,
    Difference,
    merge_moves,
    merge_unpaired,
)
from lockstep.check.ports.matching.state import State
from lockstep.check.ports.outline import outline
from lockstep.check.report import Row

GAIN = 1.2  # Weights of this size keep the activations of a deep network from fading or growing.
_kept_graphs: list[Graph] = []


@dataclass
class Alignment:
    """What the parent process learns from aligning the models in one of their two modes."""

    pairing: Pairing
    differences: list[Difference]
    notes: list[str]
    cost: float
    layer_count: int
    rows: list[Row]  # for the page, which shows the models as they predict
    masks: tuple[Masks, Masks]  # that drop the same entries in A and in B
    norms: list[norms.NormPair]
    eps: dict[str, tuple[float, float]]  # of A and B where they differ, by a variable of B's norm
    used_variables: tuple[set[str], set[str]]  # those that an output depends on
    is_input_found: bool  # B's first layer gets what one of A's does, arranged alike
    gradient_stops: str | None  # a sentence, if the models stop the gradient in different places
    is_random: tuple[bool, bool]  # in a way that the two models can't share
    noise_sizes: tuple[int, int]  # how many normal numbers each model draws
    has_dropout: tuple[bool, bool]
    differs_inside: bool = False  # in ways that turned out to change no prediction

    def drop_unconfirmed(self) -> None:
        """Forget what only says that the models take other routes, as their results are equal."""
        confirmed = [each for each in self.differences if each.topic not in UNCONFIRMED]
        self.differs_inside = len(confirmed) < len(self.differences)
        self.differences = confirmed
        if self.differs_inside:
            self.rows = [
                Row(*(cell and cell._replace(kind=None) for cell in row)) for row in self.rows
            ]


def randomize(model: Model, inputs: Inputs, seed: int) -> None:
    """Give a model weights that hide nothing: no bias is 0, and no scale or variance is 1."""
    graph, random = model.trace(inputs, training=False), np.random.default_rng(seed)
    roles = {v.variable: (role, v) for n in graph.nodes for role, v in n.weights.items()}
    trainable, fixed = model.trainable(), _frozen_tables(model, graph)
    weights = {}
    for name, own in graph.weights.items():
        if name in roles or (name in trainable and name not in fixed):
            noise = random.standard_normal(own.shape, np.float32)
            weights[name] = np.asarray(
                _random_values(noise, own, *roles.get(name, ("", None))), own.dtype
            )
    model.set_weights({name: values for name, values in weights.items() if name not in fixed})


def scale(model: Model, variables: set[str], factor: float, links: list[Link]) -> Weights:
    """Multiply some variables of A by a factor, and return those that the links need."""
    weights = model.get_weights()
    model.set_weights(scaled := {name: weights[name] * factor for name in variables})
    needed = {term.view.variable for link in links for term in link.a}
    return {name: weights[name] for name in needed} | scaled


def fill(model: Model, links: list[Link], weights_of_a: Weights) -> None:
    """Give the linked variables of B the values of A."""
    model.set_weights(transfer(Pairing(links), weights_of_a, model.get_weights()))


def _frozen_tables(model: Model, graph: Graph) -> set[str]:
    """Return the frozen weights that may be a fixed table, which a port can hold as a constant."""
    on_inputs = [node for node in graph.nodes if graph.from_inputs.intersection(node.inputs)]
    in_layers = {view.variable for node in on_inputs for view in node.weights.values()}
    return {name for name, is_trained in model.trainable().items() if not is_trained} - in_layers


def _random_values(noise: Tensor, own: Tensor, role: str, view: View | None) -> Tensor:
    if view and role.endswith("kernel"):
        return noise * np.float32(GAIN / np.sqrt(view.size / view.shape[-1]))
    if role in ("scale", "variance"):
        return np.exp(0.25 * noise)
    if role:
        return noise * np.float32(1 if role == "table" else 0.25)
    if sum(length > 1 for length in own.shape) > 1:
        return noise / np.sqrt(max(own.shape[0], own.shape[-1]))
    return own + 0.25 * noise


def trace(model: Model, inputs: Inputs, training: bool, name: str) -> Graph:
    """Return a simplified graph, in which buffers that belong to no layer are constants."""
    before = _random_states()
    graph, trainable = model.trace(inputs, training), model.trainable()
    if _random_states() != before:
        graph.randomness["other"] += 1
    parameters = {v: view for v, view in graph.parameters.items() if view.variable in trainable}
    frozen = {variable for variable, is_trained in trainable.items() if not is_trained}
    return simplify(replace(graph, name=name, parameters=parameters, frozen=frozen))


def _random_states() -> bytes:
    """Return the state of Python's and NumPy's global generators, which a model may draw from."""
    return pickle.dumps((getstate(), np.random.get_state()))  # noqa: NPY002


def trace_portably(model: Model, inputs: Inputs, training: bool, name: str) -> Graph:
    return trace(model, inputs, training, name).portable()


def trace_and_keep(model: Model, inputs: Inputs, training: bool, name: str) -> None:
    """Trace this model as B. Its graph stays here, since only this process can run its nodes."""
    _kept_graphs[:] = [trace(model, inputs, training, name)]


def align_with(model: Model, a: Graph, training: bool) -> Alignment:
    """Align the graph that `trace_and_keep` made with the graph of A."""
    state = align(a, b := _kept_graphs.pop())
    of_dropout, masks = dropout.compare(state, training)
    differences = merge_moves(state.differences, a.name, b.name)
    differences = merge_unpaired(differences, a.name, b.name) + of_dropout
    return Alignment(
        pairing=Pairing(list(state.links.values()), state.outputs, state.surplus),
        differences=[each._replace(in_a=(), in_b=()) for each in differences],
        notes=state.notes,
        cost=state.cost,
        layer_count=len({node.name for node in state.partners if node.weights}),
        rows=[] if training else outline(state, differences),
        masks=masks,
        norms=norms.pairs(state),
        eps=_differing_eps(state),
        used_variables=(_variables(state.a), _variables(state.b)),
        is_input_found=_is_input_found(state),
        is_random=("other" in state.a.randomness, "other" in state.b.randomness),
        noise_sizes=(state.a.randomness["normal"], state.b.randomness["normal"]),
        has_dropout=(bool(dropout.active_dropouts(a)), bool(dropout.active_dropouts(b))),
        gradient_stops=_gradient_stops(state),
    )


def _differing_eps(state: State) -> dict[str, tuple[float, float]]:
    return {
        own.main_weight.variable: (theirs.settings["eps"], own.settings["eps"])
        for own, theirs in state.partners.items()
        if own.family == "norm"
        and own.main_weight
        and own.settings["eps"] != theirs.settings["eps"]
    }


def _variables(graph: Graph) -> set[str]:
    views = [*graph.parameters.values(), *(v for n in graph.nodes for v in n.weights.values())]
    return {view.variable for view in views}


def _is_input_found(state: State) -> bool:
    first = next((node for node in state.b.nodes if node.is_layer), None)
    return first in state.partners and not any(first in each.in_b for each in state.differences)


def _gradient_stops(state: State) -> str | None:
    def stops(graph: Graph) -> list[Node]:
        nodes = [
            n for n in graph.nodes if n.operation in ("detach", "StopGradient", "stop_gradient")
        ]
        return [node for node in nodes if graph.layers_before(node.inputs)]

    in_a, in_b = stops(state.a), stops(state.b)
    if len(in_a) == len(in_b):
        return None
    graph, nodes = (state.a, in_a) if len(in_a) > len(in_b) else (state.b, in_b)
    place = nodes[0].place
    return f"Only {graph.name} stops the gradient, with detach or stop_gradient. See {place}"
