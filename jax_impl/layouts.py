"""How Lockstep's tensors map to the variables of Flax's layers, and back.

`to_flax` takes JAX's arrays as well as NumPy's. The trainer differentiates through it, so it gets
gradients in Lockstep's layout.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lockstep_spec import Network, Node, Tensors
from lockstep_spec import layers as specs

Tree = dict[str, Any]  # arrays, or further dictionaries of them


class Layout(NamedTuple):
    """Converts one layer's tensors, which are named without the layer, in both directions."""

    to_flax: Callable[[Tree, Node[Any]], Tree]
    from_flax: Callable[[Tree], Tree]


def renaming(**flax_names: str) -> Layout:
    """Return the layout of a layer whose tensors differ from Lockstep's only in name."""
    own_names = {flax_name: name for name, flax_name in flax_names.items()}
    return Layout(
        lambda tensors, _: {flax_names.get(name, name): t for name, t in tensors.items()},
        lambda variables: {own_names.get(name, name): v for name, v in variables.items()},
    )


# Flax's cells have two dense layers for each gate, such as "if" for the input and "hf" for the
# hidden state. The gates are in Lockstep's order here.
LSTM_GATES, GRU_GATES = "ifgo", "rzn"


def lstm_to_flax(tensors: Tree, node: Node) -> Tree:
    return {
        **_split("i", LSTM_GATES, kernel=tensors["input_weight"]),
        **_split("h", LSTM_GATES, kernel=tensors["recurrent_weight"], bias=tensors["bias"]),
    }


def lstm_from_flax(cell: Tree) -> Tree:
    return {
        "input_weight": _join(cell, "i", LSTM_GATES, "kernel"),
        "recurrent_weight": _join(cell, "h", LSTM_GATES, "kernel"),
        "bias": _join(cell, "h", LSTM_GATES, "bias"),
    }


def gru_to_flax(tensors: Tree, node: Node) -> Tree:
    cell = {
        **_split("i", GRU_GATES, kernel=tensors["input_weight"], bias=tensors["input_bias"]),
        **_split(
            "h", GRU_GATES, kernel=tensors["recurrent_weight"], bias=tensors["recurrent_bias"]
        ),
    }
    for gate in "rz":  # these have one bias in Flax, since only the sum of the two matters
        cell[f"i{gate}"]["bias"] = cell[f"i{gate}"]["bias"] + cell[f"h{gate}"].pop("bias")
    return cell


def gru_from_flax(cell: Tree) -> Tree:
    candidate = cell["hn"]["bias"]
    return {
        "input_weight": _join(cell, "i", GRU_GATES, "kernel"),
        "input_bias": _join(cell, "i", GRU_GATES, "bias"),
        "recurrent_weight": _join(cell, "h", GRU_GATES, "kernel"),
        "recurrent_bias": np.pad(candidate, (2 * len(candidate), 0)),
    }


# Attention gives the heads an axis of their own, which leaves the values in the same order.
PROJECTIONS = ("query", "key", "value")


def attention_to_flax(tensors: Tree, node: Node[specs.Attention]) -> Tree:
    width, heads = node.input.features, node.spec.heads
    inward = {name: {"kernel": tensors[name].reshape(width, heads, -1)} for name in PROJECTIONS}
    return inward | {"out": {"kernel": tensors["output"].reshape(heads, -1, width)}}


def attention_from_flax(layer: Tree) -> Tree:
    width = layer["out"]["kernel"].shape[-1]
    inward = {name: layer[name]["kernel"].reshape(width, width) for name in PROJECTIONS}
    return inward | {"output": layer["out"]["kernel"].reshape(width, width)}


# A layer that is not listed here has Lockstep's names and layouts already.
LAYOUTS: dict[type[specs.LayerSpec], Layout] = {
    specs.Dense: renaming(weight="kernel"),
    specs.Conv2d: renaming(weight="kernel"),
    specs.BatchNorm: renaming(weight="scale", running_mean="mean", running_var="var"),
    specs.LayerNorm: renaming(weight="scale"),
    specs.Embedding: renaming(weight="embedding"),
    specs.Positions: renaming(weight="embedding"),
    specs.LSTM: Layout(lstm_to_flax, lstm_from_flax),
    specs.GRU: Layout(gru_to_flax, gru_from_flax),
    specs.Attention: Layout(attention_to_flax, attention_from_flax),
}


def to_flax(network: Network, tensors: Mapping[str, Any]) -> Tree:
    """Return weights as Flax's collection "params", or statistics as its "batch_stats"."""
    by_layer: dict[str, Tree] = {}
    for full_name, tensor in tensors.items():
        layer, _, name = full_name.partition(".")
        by_layer.setdefault(layer, {})[name] = tensor
    return {
        node.name: _layout(node).to_flax(by_layer[node.name], node)
        for node in network.nodes
        if node.name in by_layer
    }


def from_flax(network: Network, collection: Mapping[str, Any]) -> Tensors:
    """Return one of Flax's collections of variables with Lockstep's names and layouts."""
    return {
        f"{node.name}.{name}": tensor
        for node in network.nodes
        if node.name in collection
        for name, tensor in _layout(node).from_flax(collection[node.name]).items()
    }


def _layout(node: Node) -> Layout:
    return LAYOUTS.get(type(node.spec), renaming())


def _split(side: str, gates: str, **tensors: Any) -> Tree:
    """Return a dense layer's variables for each gate, from tensors that hold all the gates."""
    units = tensors["kernel"].shape[-1] // len(gates)
    return {
        side + gate: {name: t[..., i * units : (i + 1) * units] for name, t in tensors.items()}
        for i, gate in enumerate(gates)
    }


def _join(cell: Tree, side: str, gates: str, name: str) -> Any:
    return np.concatenate([cell[side + gate][name] for gate in gates], axis=-1)
