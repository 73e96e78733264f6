"""A network is a tree of layer specs. Its names, shapes and parameters all follow from that."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Literal, TypeVar

from lockstep_spec import layers as specs
from lockstep_spec.layers import LayerSpec, Parameter
from lockstep_spec.shapes import Kind, Shape, vector

Loss = Literal["binary_crossentropy", "crossentropy", "mse", "mae", "huber"]
Norm = Literal["none", "batch", "layer"]
Shapes = dict[str, tuple[int, ...]]

CLASS_LOSSES: tuple[Loss, ...] = ("binary_crossentropy", "crossentropy")
NORMS: dict[Norm, list[LayerSpec]] = {
    "none": [],
    "batch": [specs.BatchNorm()],
    "layer": [specs.LayerNorm()],
}
KIND_NAMES: dict[Kind, str] = {
    "vector": "a vector",
    "image": "an image",
    "tokens": "a text",
    "sequence": "a sequence",
}
# The layers that turn one kind of input into another, for the advice in an error.
CONVERTERS: dict[tuple[Kind, Kind], str] = {
    ("image", "vector"): "flatten or global_avg_pool",
    ("sequence", "vector"): "mean or last",
    ("tokens", "sequence"): "embedding",
    ("tokens", "vector"): "embedding and mean",
}

SpecType = TypeVar("SpecType", bound=LayerSpec, covariant=True)


class ShapeError(ValueError):
    """A layer can't take what the one before it gives."""


@dataclass(frozen=True)
class Node(Generic[SpecType]):
    """A layer in its place in a network. An implementation builds its own layer from this."""

    name: str  # such as "conv0". Its tensors are named "conv0.weight" and so on
    spec: SpecType
    input: Shape
    output: Shape
    # A bias ahead of BatchNorm is left out: it cancels, and its gradient is pure round-off.
    before_batch_norm: bool = False
    body: tuple["Node", ...] = ()  # of a residual block
    shortcut: tuple["Node", ...] = ()

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Return the layer's own trainable tensors, by their full names."""
        parameters = self.spec.parameters(self.input)
        if self.before_batch_norm and isinstance(self.spec, specs.Dense | specs.Conv2d):
            del parameters["bias"]
        return {f"{self.name}.{name}": tensor for name, tensor in parameters.items()}

    @property
    def statistics(self) -> dict[str, Parameter]:
        statistics = self.spec.statistics(self.input)
        return {f"{self.name}.{name}": tensor for name, tensor in statistics.items()}

    @property
    def has_bias(self) -> bool:
        return f"{self.name}.bias" in self.parameters

    def walk(self) -> Iterator["Node"]:
        """Yield the layers inside this one, and then itself: the order of their outputs."""
        for node in (*self.body, *self.shortcut):
            yield from node.walk()
        yield self


@dataclass(frozen=True)
class Network:
    """Layers that are applied in turn. The last one gives logits, or values for regression.

    Creating one raises `ShapeError` if a layer doesn't fit the one before it.
    """

    input: Shape
    layers: tuple[LayerSpec, ...]
    loss: Loss

    def __post_init__(self) -> None:
        if (last := self.tree[-1]).output.kind != "vector":
            raise ShapeError(
                f"{last.name} gives {last.output}, but a network ends in a vector. "
                f"Add {CONVERTERS[last.output.kind, 'vector']}."
            )

    @classmethod
    def dense(
        cls,
        sizes: Sequence[int],
        activations: Sequence[str],
        loss: Loss,
        norm: Norm = "none",
        dropout: float = 0.0,
    ) -> "Network":
        """Return a dense network. `sizes` has the inputs, each hidden layer and the outputs."""
        inputs, *hidden, outputs = sizes
        layers = (*hidden_layers(hidden, activations, norm, dropout), specs.Dense(outputs))
        return cls(vector(inputs), layers, loss)

    @cached_property
    def tree(self) -> tuple[Node, ...]:
        """Return the outermost layers, with their names and shapes."""
        return _place(self.layers, self.input, Counter())

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Return every layer, also those inside blocks, in the order of their outputs."""
        return tuple(inner for node in self.tree for inner in node.walk())

    def nodes_of(self, spec_type: type[SpecType]) -> list[Node[SpecType]]:
        return [node for node in self.nodes if isinstance(node.spec, spec_type)]

    @cached_property
    def weights(self) -> dict[str, Parameter]:
        """Return each trainable tensor by its name in a `State`, in the order of the layers."""
        return {name: tensor for node in self.nodes for name, tensor in node.parameters.items()}

    @property
    def statistics(self) -> dict[str, Parameter]:
        """Return BatchNorm's running statistics, by name."""
        return {name: tensor for node in self.nodes for name, tensor in node.statistics.items()}

    @property
    def weight_shapes(self) -> Shapes:
        return {name: tensor.shape for name, tensor in self.weights.items()}

    @property
    def statistic_shapes(self) -> Shapes:
        return {name: tensor.shape for name, tensor in self.statistics.items()}

    @cached_property
    def penalised(self) -> list[str]:
        """Return the names of the weights to which the L1 and L2 penalties apply."""
        return [name for name, tensor in self.weights.items() if tensor.penalised]

    @property
    def parameters(self) -> int:
        """Return the number of trainable parameters."""
        return sum(map(math.prod, self.weight_shapes.values()))

    @property
    def sizes(self) -> tuple[int, ...]:
        """Return the number of inputs, and then the width of each dense layer."""
        return (self.input.size, *(node.spec.units for node in self.nodes_of(specs.Dense)))

    @property
    def activations(self) -> tuple[str, ...]:
        return tuple(node.spec.function for node in self.nodes_of(specs.Activation))

    @cached_property
    def working_sizes(self) -> list[int]:
        """Return the size of one example's input, and of each layer's largest array for it."""
        return [self.input.size, *(node.spec.working_size(node.input) for node in self.nodes)]

    @property
    def has_batch_norm(self) -> bool:
        return bool(self.nodes_of(specs.BatchNorm))

    @property
    def norm(self) -> Norm:
        """Return the kind of normalisation in the network. With both kinds it is "batch"."""
        if self.has_batch_norm:
            return "batch"
        return "layer" if self.nodes_of(specs.LayerNorm) else "none"

    @property
    def dropout(self) -> float:
        """Return the highest rate of any dropout layer, or 0."""
        return max((node.spec.rate for node in self.nodes_of(specs.Dropout)), default=0.0)


def hidden_layers(
    widths: Sequence[int], activations: Sequence[str], norm: Norm, dropout: float
) -> Iterator[LayerSpec]:
    """Yield a dense layer of each width, followed by its norm, activation and dropout."""
    for width, activation in zip(widths, activations, strict=True):
        yield from (specs.Dense(width), *NORMS[norm], specs.Activation(activation))
        if dropout:
            yield specs.Dropout(dropout)


def _place(layers: Sequence[LayerSpec], shape: Shape, counts: Counter[str]) -> tuple[Node, ...]:
    """Give each layer its shapes and its name. `counts` says how often each prefix was used."""
    nodes = []
    for spec, following in zip(layers, [*layers[1:], None], strict=False):
        prefix = spec.prefix or spec.type
        name = f"{prefix}{counts[prefix]}"
        counts[prefix] += 1
        output = _output_shape(name, spec, shape)
        node = Node(name, spec, shape, output, isinstance(following, specs.BatchNorm))
        nodes.append(_place_branches(node, counts) if isinstance(spec, specs.Residual) else node)
        shape = nodes[-1].output
    return tuple(nodes)


def _place_branches(block: Node, counts: Counter[str]) -> Node:
    body = _place(block.spec.body, block.input, counts)
    shortcut = _place(block.spec.shortcut, block.input, counts)
    output, skipped = body[-1].output, shortcut[-1].output if shortcut else block.input
    if output != skipped:
        raise ShapeError(
            f"{block.name} can't add {output} from its body to {skipped} from its shortcut. "
            "Make the body keep its input's shape, or give a shortcut that changes it likewise."
        )
    return replace(block, output=output, body=body, shortcut=shortcut)


def _output_shape(name: str, spec: LayerSpec, shape: Shape) -> Shape:
    if shape.kind not in spec.takes:
        needed = " or ".join(KIND_NAMES[kind] for kind in spec.takes)
        converters = [CONVERTERS.get((shape.kind, kind)) for kind in reversed(spec.takes)]
        advice = next((f" Put {layers} before it." for layers in converters if layers), "")
        if isinstance(spec, specs.Flatten) and shape.kind == "sequence":
            advice = " Use mean or last, which leave out the padding."
        raise ShapeError(f"{name} needs {needed}, but gets {shape}.{advice}")
    try:
        return spec.output_shape(shape)
    except ValueError as error:
        raise ShapeError(f"{name} gets {shape}, and {error}.") from None


def first_layers(nodes: Sequence[Node]) -> Iterator[str]:
    """Yield the names of the layers that read the data."""
    for node in nodes[:1]:
        yield from (node.name, *first_layers(node.body), *first_layers(node.shortcut))
