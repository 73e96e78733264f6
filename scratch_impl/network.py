"""Layers in a row: forward through them, then backward through them."""

from lockstep_spec import Array, Network, Tensors
from scratch_impl.activations import ACTIVATIONS, Activation
from scratch_impl.layers import BatchNorm, Dense, Dropout, Layer, LayerNorm


class Sequential:
    def __init__(self, layers: dict[str, Layer]) -> None:
        self.layers = layers
        self.dropouts = [layer for layer in layers.values() if isinstance(layer, Dropout)]
        self.outputs: Tensors = {}  # each layer's, from the latest forward pass

    def forward(self, x: Array) -> Array:
        for name, layer in self.layers.items():
            x = self.outputs[name] = layer.forward(x)
        return x

    def backward(self, d_output: Array) -> None:
        """Backpropagation: pass the loss's derivative from the last layer to the first."""
        for layer in reversed(self.layers.values()):
            d_output = layer.backward(d_output)

    def predict(self, x: Array) -> Array:
        for layer in self.layers.values():
            x = layer.predict(x)
        return x


def build_network(
    network: Network, weights: Tensors, gradients: Tensors, statistics: Tensors
) -> Sequential:
    """The layers work on these very arrays."""
    layers: dict[str, Layer] = {}
    for layer in network.layers:
        dense, norm = f"dense{layer.number}", f"norm{layer.number}"
        layers[dense] = Dense(of(dense, weights), of(dense, gradients), is_first=not layers)
        if layer.norm == "layer":
            layers[norm] = LayerNorm(of(norm, weights), of(norm, gradients))
        if layer.norm == "batch":
            layers[norm] = BatchNorm(of(norm, weights), of(norm, gradients), of(norm, statistics))
        if layer.activation:
            layers[f"activation{layer.number}"] = Activation(*ACTIVATIONS[layer.activation])
        if layer.dropout:
            layers[f"dropout{layer.number}"] = Dropout()
    return Sequential(layers)


def of(layer: str, tensors: Tensors) -> Tensors:
    """A layer's own, with "dense0.weight" as "weight"."""
    prefix = f"{layer}."
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}
