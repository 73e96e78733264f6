"""How Keras lays out a layer's weights, and how its variables map to Lockstep's tensors."""

import math
from typing import NamedTuple

import keras
import numpy as np

from lockstep_spec import Array, Node, Tensors


class Layout(NamedTuple):
    """What one of Keras' variables holds."""

    names: tuple[str, ...]  # of Lockstep's tensors, which it holds one after the other
    gates: tuple[int, ...] = (0,)  # Lockstep's number for each gate along its last axis


GRU_GATES = (1, 0, 2)  # Keras puts the update gate before the reset gate

# By the end of a variable's path. A variable that has the name of its tensor needs no entry.
LAYOUTS = {
    "kernel": Layout(("weight",)),
    "recurrent_kernel": Layout(("recurrent_weight",)),
    "embeddings": Layout(("weight",)),
    "gamma": Layout(("weight",)),
    "scale": Layout(("weight",)),
    "beta": Layout(("bias",)),
    "moving_mean": Layout(("running_mean",)),
    "moving_variance": Layout(("running_var",)),
    "lstm_cell/kernel": Layout(("input_weight",)),
    "gru_cell/kernel": Layout(("input_weight",), GRU_GATES),
    "gru_cell/recurrent_kernel": Layout(("recurrent_weight",), GRU_GATES),
    "gru_cell/bias": Layout(("input_bias", "recurrent_bias"), GRU_GATES),
    # Attention gives the heads an axis of their own, which leaves the values in the same order.
    "query/kernel": Layout(("query",)),
    "key/kernel": Layout(("key",)),
    "value/kernel": Layout(("value",)),
    "attention_output/kernel": Layout(("output",)),
}


class Weight:
    """One of a layer's variables. It converts any array of its shape, such as its gradient."""

    def __init__(self, node: Node, variable: keras.Variable) -> None:
        path_end = "/".join(variable.path.split("/")[-2:])
        tensors = node.spec.parameters(node.input) | node.spec.statistics(node.input)
        layout = Layout((variable.name,))
        if variable.name not in tensors:
            layout = LAYOUTS.get(path_end) or LAYOUTS.get(variable.name, layout)
        sizes = [math.prod(tensors[name].shape) for name in layout.names if name in tensors]
        if sum(sizes) != math.prod(variable.shape):
            expected = {name: tensor.shape for name, tensor in tensors.items()}
            raise ValueError(
                f"Keras' variable {path_end}, of shape {tuple(variable.shape)}, is none of the "
                f"tensors of {node.name}: {expected}. Describe it in keras_impl.layouts.LAYOUTS."
            )
        self.variable, self.gates = variable, layout.gates
        self.names = [f"{node.name}.{name}" for name in layout.names]
        self.name = self.names[0]  # what its gradient goes by
        self.shape = tensors[layout.names[0]].shape

    def to_keras(self, tensors: Tensors) -> Array:
        values = np.stack([tensors[name] for name in self.names]).reshape(self.variable.shape)
        return _reorder(values, self.gates)

    def from_keras(self, values: Array) -> Tensors:
        values = _reorder(values, tuple(map(self.gates.index, sorted(self.gates))))
        return dict(zip(self.names, values.reshape(-1, *self.shape), strict=True))


def to_tensors(weights: list[Weight], arrays: list[Array]) -> Tensors:
    """Return Lockstep's tensors, given an array in Keras' layout for each of these weights."""
    parts = (weight.from_keras(values) for weight, values in zip(weights, arrays, strict=True))
    return {name: tensor for part in parts for name, tensor in part.items()}


def _reorder(values: Array, gates: tuple[int, ...]) -> Array:
    if len(gates) == 1:
        return values
    by_gate = np.split(values, len(gates), axis=-1)
    return np.concatenate([by_gate[gate] for gate in gates], axis=-1)
