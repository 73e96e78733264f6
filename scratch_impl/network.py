"""Layers in a row: forward through them, then backward through them."""

from lockstep_spec import Array, Network, Tensors
from scratch_impl.layers import ACTIVATIONS, Dense, Layer


class Sequential:
    def __init__(self, layers: dict[str, Layer]) -> None:
        self.layers = layers
        self.outputs: Tensors = {}  # each layer's, from the latest forward pass

    def forward(self, x: Array) -> Array:
        for name, layer in self.layers.items():
            x = self.outputs[name] = layer.forward(x)
        return x

    def backward(self, d_output: Array) -> Tensors:
        """Backpropagation: pass the loss's derivative from the last layer to the first."""
        for layer in reversed(self.layers.values()):
            d_output = layer.backward(d_output)
        return self._collect("gradients")

    def weights(self) -> Tensors:
        """The layers' own arrays, not copies."""
        return self._collect("weights")

    def _collect(self, kind: str) -> Tensors:
        return {
            f"{name}.{part}": tensor
            for name, layer in self.layers.items()
            for part, tensor in getattr(layer, kind, {}).items()
        }


def build_network(network: Network, dtype: str) -> Sequential:
    layers: dict[str, Layer] = {}
    for number, inputs, outputs, activation in network.layers:
        layers[f"dense{number}"] = Dense(inputs, outputs, dtype)
        if activation:
            layers[f"activation{number}"] = ACTIVATIONS[activation]()
    return Sequential(layers)
