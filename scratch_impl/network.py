"""A tree of layers, with the forward and the backward pass through all of them."""

from collections.abc import Callable, Sequence
from typing import Any

from lockstep_spec import Array, Network, Node, Shape, Tensors
from lockstep_spec import layers as specs
from scratch_impl.activations import ACTIVATIONS, Activation
from scratch_impl.attention import Attention
from scratch_impl.base import Context, Layer
from scratch_impl.convolution import AvgPool, Conv2d, Flatten, GlobalAvgPool, MaxPool
from scratch_impl.layers import BatchNorm, Dense, Dropout, LayerNorm
from scratch_impl.recurrent import GRU, LSTM
from scratch_impl.sequences import Embedding, Last, Mean, Positions
from scratch_impl.texts import Texts

Builders = dict[type[specs.LayerSpec], Callable[[Node[Any], Context], Layer]]


class Sequential:
    """Named layers, each of which takes the output of the one before it."""

    def __init__(self, nodes: Sequence[Node], context: Context) -> None:
        self.names = [node.name for node in nodes]
        self.context = context

    def forward(self, x: Array) -> Array:
        layers, outputs = self.context.layers, self.context.outputs
        for name in self.names:
            x = outputs[name] = layers[name].forward(x)
        return x

    def backward(self, d_output: Array) -> Array:
        layers, input_gradients = self.context.layers, self.context.input_gradients
        for name in reversed(self.names):
            d_output = input_gradients[name] = layers[name].backward(d_output)
        return d_output

    def predict(self, x: Array) -> Array:
        for name in self.names:
            x = self.context.layers[name].predict(x)
        return x


class Residual(Layer):
    """Adds two branches that both start from x. A shortcut without layers is x itself."""

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.body = Sequential(node.body, context)
        self.shortcut = Sequential(node.shortcut, context)

    def forward(self, x: Array) -> Array:
        return self.body.forward(x) + self.shortcut.forward(x)

    def backward(self, d_output: Array) -> Array:
        # A sum passes its derivative on to both terms, and x gets what both branches pass back.
        return self.body.backward(d_output) + self.shortcut.backward(d_output)

    def predict(self, x: Array) -> Array:
        return self.body.predict(x) + self.shortcut.predict(x)


BUILDERS: Builders = {
    specs.Dense: Dense,
    specs.Activation: lambda node, context: Activation(*ACTIVATIONS[node.spec.function]),
    specs.Dropout: Dropout,
    specs.LayerNorm: LayerNorm,
    specs.BatchNorm: BatchNorm,
    specs.Residual: Residual,
    specs.Conv2d: Conv2d,
    specs.MaxPool: MaxPool,
    specs.AvgPool: AvgPool,
    specs.GlobalAvgPool: GlobalAvgPool,
    specs.Flatten: Flatten,
    specs.Embedding: Embedding,
    specs.Positions: Positions,
    specs.LSTM: LSTM,
    specs.GRU: GRU,
    specs.Attention: Attention,
    specs.Mean: Mean,
    specs.Last: Last,
}


class ScratchNetwork:
    """All the layers that a `Network` describes.

    `tensors` holds the weights and BatchNorm's running statistics. The layers use these arrays
    without copying them, so an update in place changes the network.
    """

    def __init__(self, network: Network, tensors: Tensors, builders: Builders = BUILDERS) -> None:
        self.spec, self.context = network, Context(tensors)
        self.layers = self.context.layers  # by name. Assigning to it replaces a layer
        for node in network.nodes:
            if type(node.spec) not in builders:
                raise ValueError(f"scratch_impl's BUILDERS has no entry for {node.spec.type}")
            self.layers[node.name] = builders[type(node.spec)](node, self.context)
        self.layers[network.tree[0].name].reads_data = True
        self.outermost = Sequential(network.tree, self.context)
        self.reads_text = network.input.kind == "tokens"
        self._weight_names = [(name, *name.split(".", 1)) for name in network.weights]

    def forward(self, x: Array) -> Array:
        """Return the last layer's output for a training batch."""
        if self.reads_text:
            self.context.texts = Texts(x)
        return self.outermost.forward(x)

    def backward(self, d_output: Array) -> Tensors:
        """Backpropagate from the last layer to the first, and return every weight's gradient."""
        self.outermost.backward(d_output)
        return {name: self.layers[layer].gradients[own] for name, layer, own in self._weight_names}

    def predict(self, x: Array) -> Array:
        """Return the last layer's output without dropout, and with BatchNorm's running averages."""
        if self.reads_text:
            self.context.texts = Texts(x)
        return self.outermost.predict(x)

    def latest_outputs(self) -> Tensors:
        """Return each layer's output in the latest step, for a `Record`."""
        return self._padded(self.context.outputs, {n.name: n.output for n in self.spec.nodes})

    def latest_input_gradients(self) -> Tensors:
        """Return what each layer but the first passed back in the latest step, for a `Record`."""
        shapes = {node.name: node.input for node in self.spec.nodes if node != self.spec.tree[0]}
        return self._padded(self.context.input_gradients, shapes)

    def _padded(self, arrays: Tensors, shapes: dict[str, Shape]) -> Tensors:
        """Return the arrays that have a shape here, with the padding put back into sequences."""
        return {
            name: self.context.texts.pad(arrays[name], length=shape.axes[0])
            if shape.kind == "sequence"
            else arrays[name]
            for name, shape in shapes.items()
            if name in arrays
        }
