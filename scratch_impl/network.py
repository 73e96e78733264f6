"""Layers in a row: forward through them, then backward through them."""

from lockstep_spec import Array, Network, Tensors
from scratch_impl.activations import ACTIVATIONS, Activation
from scratch_impl.layers import NORMS, Dense, Dropout, Layer


class Sequential:
    def __init__(self, layers: dict[str, Layer]) -> None:
        self.layers = layers
        self.dropouts = [layer for layer in layers.values() if isinstance(layer, Dropout)]
        self.outputs: Tensors = {}  # each layer's, from the latest forward pass

    def forward(self, x: Array) -> Array:
        for name, layer in self.layers.items():
            x = self.outputs[name] = layer.forward(x)
        return x

    def backward(self, d_output: Array) -> Tensors:
        """Backpropagation: pass the loss's derivative from the last layer to the first."""
        for layer in reversed(self.layers.values()):
            d_output = layer.backward(d_output)
        return self.collect("gradients")

    def predict(self, x: Array) -> Array:
        for layer in self.layers.values():
            x = layer.predict(x)
        return x

    def collect(self, kind: str) -> Tensors:
        """The layers' "weights", "gradients" or "statistics": their own arrays, not copies."""
        return {
            f"{name}.{part}": tensor
            for name, layer in self.layers.items()
            for part, tensor in getattr(layer, kind).items()
        }


def build_network(network: Network, dtype: str) -> Sequential:
    layers: dict[str, Layer] = {}
    for layer in network.layers:
        layers[f"dense{layer.number}"] = Dense(layer.inputs, layer.outputs, layer.has_bias, dtype)
        if layer.norm != "none":
            layers[f"norm{layer.number}"] = NORMS[layer.norm](layer.outputs, dtype)
        if layer.activation:
            layers[f"activation{layer.number}"] = Activation(*ACTIVATIONS[layer.activation])
        if layer.dropout:
            layers[f"dropout{layer.number}"] = Dropout()
    return Sequential(layers)
