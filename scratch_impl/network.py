"""A sequence of layers, with the forward and the backward pass through all of them."""

from collections.abc import Mapping

import numpy as np

from lockstep_spec import Array, Network, Tensors
from scratch_impl.activations import ACTIVATIONS, Activation, Formulas
from scratch_impl.layers import NORM_EPS, BatchNorm, Dense, Dropout, Layer, LayerNorm


class Sequential:
    """Named layers, each of which takes the output of the one before it."""

    def __init__(self, layers: dict[str, Layer], gradients: Tensors) -> None:
        self.layers = layers
        self.gradients = gradients  # where the layers store theirs
        self.dropouts = [layer for layer in layers.values() if isinstance(layer, Dropout)]
        self.outputs: Tensors = {}  # of each layer, from the latest forward pass

    def forward(self, x: Array) -> Array:
        """Return the last layer's output for a training batch."""
        for name, layer in self.layers.items():
            x = self.outputs[name] = layer.forward(x)
        return x

    def backward(self, d_output: Array) -> Tensors:
        """Backpropagate from the last layer to the first, and return every weight's gradient."""
        first, *others = self.layers.values()
        for layer in reversed(others):
            d_output = layer.backward(d_output)
        first.store_gradients(d_output)  # its input is the data, which needs no derivative
        return self.gradients.copy()

    def predict(self, x: Array) -> Array:
        """Return the last layer's output without dropout, and with BatchNorm's running averages."""
        for layer in self.layers.values():
            x = layer.predict(x)
        return x


def build_network(
    network: Network,
    tensors: Tensors,
    *,
    norm_eps: float = NORM_EPS,
    activations: Mapping[str, Formulas] = ACTIVATIONS,
) -> Sequential:
    """Return the layers that `network` describes.

    `tensors` holds the weights and BatchNorm's running statistics. The layers use these arrays
    without copying them, so an update in place changes the network.
    """
    layers: dict[str, Layer] = {}
    gradients = {name: np.zeros_like(tensors[name]) for name in network.weight_shapes}
    for layer in network.layers:
        dense, norm = f"dense{layer.number}", f"norm{layer.number}"
        layers[dense] = Dense(dense, tensors, gradients)
        if layer.norm == "layer":
            layers[norm] = LayerNorm(norm, tensors, gradients, norm_eps)
        if layer.norm == "batch":
            layers[norm] = BatchNorm(norm, tensors, gradients, norm_eps)
        if layer.activation:
            layers[f"activation{layer.number}"] = Activation(*activations[layer.activation])
        if layer.dropout:
            layers[f"dropout{layer.number}"] = Dropout()
    return Sequential(layers, gradients)
