"""The layers that read text. No output for a real token depends on the padding after it."""

from dataclasses import dataclass

from lockstep_spec.layers.base import LayerSpec, Parameter, bias, matrix
from lockstep_spec.shapes import Shape, vector


@dataclass(frozen=True)
class Embedding(LayerSpec):
    """Looks up a learned vector for each token."""

    type = "embedding"
    takes = ("tokens",)

    width: int

    def output_shape(self, shape: Shape) -> Shape:
        return Shape("sequence", (*shape.axes, self.width))

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        return {"weight": Parameter((shape.vocabulary, self.width), "weights")}


@dataclass(frozen=True)
class Positions(LayerSpec):
    """Adds a learned vector for each position in the text."""

    type = "positions"
    takes = ("sequence",)

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        return {"weight": Parameter(shape.axes, "weights")}


@dataclass(frozen=True)
class Recurrent(LayerSpec):
    """Reads a sequence from its start, and gives its hidden state after each token."""

    takes = ("sequence",)

    units: int

    def output_shape(self, shape: Shape) -> Shape:
        return shape.with_features(self.units)

    def working_size(self, shape: Shape) -> int:
        return 4 * self.output_shape(shape).size  # the gates


@dataclass(frozen=True)
class LSTM(Recurrent):
    """An LSTM. Its matrices hold four gates side by side: input, forget, candidate, output."""

    type = "lstm"

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        gates = 4 * self.units
        return {
            "input_weight": matrix(shape.features, gates),
            "recurrent_weight": matrix(self.units, gates),
            "bias": bias(gates),
        }


@dataclass(frozen=True)
class GRU(Recurrent):
    """A GRU. Its matrices hold three gates side by side: reset, update, candidate.

    The reset gate applies after the recurrent product and its bias, as in both frameworks.
    """

    type = "gru"

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        gates = 3 * self.units
        return {
            "input_weight": matrix(shape.features, gates),
            "input_bias": bias(gates),
            "recurrent_weight": matrix(self.units, gates),
            "recurrent_bias": bias(gates),
        }


@dataclass(frozen=True)
class Attention(LayerSpec):
    """Multi-head self-attention. Each head owns consecutive columns of query, key and value.

    It has no biases: the key's would have a gradient of pure round-off, which Adam magnifies, and
    neither framework can leave out that one alone.
    """

    type = "attention"
    takes = ("sequence",)

    heads: int

    def output_shape(self, shape: Shape) -> Shape:
        if shape.features % self.heads:
            raise ValueError(f"a width of {shape.features} can't be split into {self.heads} heads")
        return shape

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        names = ("query", "key", "value", "output")
        return dict.fromkeys(names, matrix(shape.features, shape.features))

    def working_size(self, shape: Shape) -> int:
        return max(shape.size, self.heads * shape.axes[0] ** 2)  # the attention weights


@dataclass(frozen=True)
class Mean(LayerSpec):
    """Takes the mean of the vectors of a text's real tokens."""

    type = "mean"
    takes = ("sequence",)

    def output_shape(self, shape: Shape) -> Shape:
        return vector(shape.features)


@dataclass(frozen=True)
class Last(LayerSpec):
    """Takes the vector of a text's last real token."""

    type = "last"
    takes = ("sequence",)

    def output_shape(self, shape: Shape) -> Shape:
        return vector(shape.features)
