"""The keys of `model`, and the layers that each family of networks makes of them."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lockstep.config.fields import Fraction, Name, NonNegativeInt, PositiveInt, Section
from lockstep.core.layer_records import read_layers
from lockstep.core.limits import MAX_LAYERS, MAX_PARAMETERS, check_limit
from lockstep.core.text import suggest
from lockstep.errors import BadInput
from lockstep_spec import Network, Shape
from lockstep_spec import layers as specs
from lockstep_spec.layers import LayerSpec
from lockstep_spec.network import NORMS, Loss, Norm, ShapeError, hidden_layers
from lockstep_spec.schedule import BiasInit, Init
from lockstep_spec.shapes import Kind, vector
from scratch_impl.activations import ACTIVATIONS

DENSE_EMBEDDING_WIDTH = 64
HOW_TO_GET: dict[Kind, str] = {
    "image": "images. Choose dataset=digits or dataset=mnist, or give dataset.image=[HEIGHT,WIDTH]",
    "tokens": "text. Choose dataset=banking77, or name a column with dataset.text=COLUMN",
}


class ModelConfig(Section):
    """What all families have: hidden dense layers, which come after the family's own layers."""

    reads: ClassVar[Kind | None] = None  # the only kind of input that the family takes
    shape_advice: ClassVar[str] = ""  # what to change if the family's layers don't fit the input

    name: Name
    hidden: list[PositiveInt] = Field(max_length=MAX_LAYERS)
    activation: str | list[str]
    norm: Norm
    dropout: Fraction
    layers: list[Any] | None = None  # if given, they replace all the layers but the output
    init: Init
    bias_init: BiasInit
    loss: Literal["auto", Loss]

    @property
    def is_dense(self) -> bool:
        """Return whether this is a dense network, which reads pixels like any other columns."""
        return isinstance(self, DenseConfig) and self.layers is None

    @property
    def activations(self) -> list[str]:
        """Return the activation of each hidden layer."""
        if isinstance(self.activation, list):
            return self.activation
        return [self.activation] * len(self.hidden)

    def network(self, shape: Shape, outputs: int, loss: Loss) -> Network:
        """Return the network for these inputs, or raise `BadInput` if it doesn't fit them."""
        if self.layers is not None:
            subject, layers = "model.layers", read_layers(self.layers, "model.layers")
        elif self.reads in (None, shape.kind):
            hidden = hidden_layers(self.hidden, self.activations, self.norm, self.dropout)
            subject, layers = f"model={self.name}", (*self.feature_layers(shape), *hidden)
        else:
            raise BadInput(f"model={self.name} reads {HOW_TO_GET[self.reads]}.")
        try:
            if layers:  # so that an error names the user's last layer, and not the added one
                Network(shape, layers, loss)
            network = Network(shape, (*layers, specs.Dense(outputs)), loss)
        except ShapeError as error:
            advice = self.shape_advice if self.layers is None else ""
            raise BadInput(f"{subject} doesn't fit the data: {error} {advice}".strip()) from None
        advice = "Lower model.hidden." if self.is_dense else "Use fewer or narrower layers."
        check_limit(MAX_PARAMETERS, network.parameters, "The network", "parameters", advice)
        return network

    def check_size(self, inputs: int) -> None:
        """Raise `BadInput` if a dense network is too large for a table with this many inputs."""
        if self.is_dense:
            self.network(vector(inputs), 1, "mse")

    def feature_layers(self, shape: Shape) -> Iterator[LayerSpec]:
        """Yield the layers that turn an input into a vector."""
        raise NotImplementedError

    def dropout_layers(self) -> list[LayerSpec]:
        return [specs.Dropout(self.dropout)] if self.dropout else []

    @field_validator("layers", mode="before")
    @classmethod
    def _check_layer_list(cls, layers: Any) -> Any:
        if layers is not None:
            read_layers(layers, "model.layers")
        return layers

    @model_validator(mode="after")
    def _check_hidden_layers(self) -> Self:
        # The names come from scratch_impl's table, so a new activation needs no change here.
        for name in self.activation if isinstance(self.activation, list) else [self.activation]:
            if name not in ACTIVATIONS:
                hint = suggest(name, list(ACTIVATIONS))
                raise BadInput(f"There is no model.activation={name}. {hint}")
        if len(self.activations) != len(self.hidden):
            raise BadInput(
                f"model.activation has length {len(self.activations)}, but model.hidden has length "
                f"{len(self.hidden)}. Give one activation, or one for each hidden layer."
            )
        self.check_size(inputs=1)
        return self


class DenseConfig(ModelConfig):
    family: Literal["dense"]

    def feature_layers(self, shape: Shape) -> Iterator[LayerSpec]:
        if shape.kind == "tokens":  # a bag of words
            yield from (specs.Embedding(DENSE_EMBEDDING_WIDTH), specs.Mean())


class ConvolutionalConfig(ModelConfig):
    reads = "image"

    activation: str
    channels: list[PositiveInt] = Field(min_length=1, max_length=MAX_LAYERS)
    kernel: PositiveInt

    def convolution(self, filters: int, kernel: int, stride: int = 1) -> tuple[LayerSpec, ...]:
        return (specs.Conv2d(filters, kernel, stride), *NORMS[self.norm])


class CNNConfig(ConvolutionalConfig):
    """A convolution and a pooling layer for each entry of `channels`."""

    shape_advice = "Give fewer entries in model.channels, or set model.pool=none."

    family: Literal["cnn"]
    pool: Literal["max", "avg", "none"]

    def feature_layers(self, shape: Shape) -> Iterator[LayerSpec]:
        for filters in self.channels:
            yield from self.convolution(filters, self.kernel)
            yield specs.Activation(self.activation)
            if self.pool != "none":
                yield specs.MaxPool() if self.pool == "max" else specs.AvgPool()
        yield from (specs.Flatten(), *self.dropout_layers())


class ResNetConfig(ConvolutionalConfig):
    """Residual blocks for each entry of `channels`. Each entry after the first halves the image."""

    family: Literal["resnet"]
    blocks: PositiveInt = Field(le=MAX_LAYERS)

    def feature_layers(self, shape: Shape) -> Iterator[LayerSpec]:
        activation = specs.Activation(self.activation)
        yield from (*self.convolution(self.channels[0], self.kernel), activation)
        for stage, filters in enumerate(self.channels):
            for block in range(self.blocks):
                stride = 2 if stage and not block else 1
                first = self.convolution(filters, self.kernel, stride)
                body = (*first, activation, *self.convolution(filters, self.kernel))
                shortcut = self.convolution(filters, 1, stride) if stride > 1 else ()
                yield from (specs.Residual(body, shortcut), activation)
        yield from (specs.GlobalAvgPool(), *self.dropout_layers())


class RecurrentConfig(ModelConfig):
    """An embedding, and then a recurrent layer for each entry of `units`."""

    reads = "tokens"

    family: Literal["lstm", "gru"]
    embedding: PositiveInt
    units: list[PositiveInt] = Field(min_length=1, max_length=MAX_LAYERS)
    pool: Literal["mean", "last"]

    def feature_layers(self, shape: Shape) -> Iterator[LayerSpec]:
        yield specs.Embedding(self.embedding)
        # Embeddings start small. To read them as they are, a recurrent layer would learn such large
        # gains that its training turns chaotic, and round-off grows a millionfold within an epoch.
        if self.norm == "layer":
            yield specs.LayerNorm()
        yield from map(specs.LSTM if self.family == "lstm" else specs.GRU, self.units)
        yield specs.Mean() if self.pool == "mean" else specs.Last()
        yield from self.dropout_layers()


class TransformerConfig(ModelConfig):
    """An encoder with learned positions, whose blocks normalise before each of their two parts."""

    reads = "tokens"
    shape_advice = "Make model.embedding a multiple of model.heads."

    family: Literal["transformer"]
    activation: str
    embedding: PositiveInt
    blocks: NonNegativeInt = Field(le=MAX_LAYERS)
    heads: PositiveInt
    feedforward: PositiveInt

    def feature_layers(self, shape: Shape) -> Iterator[LayerSpec]:
        norm, activation = specs.LayerNorm(), specs.Activation(self.activation)
        feedforward = (specs.Dense(self.feedforward), activation, specs.Dense(self.embedding))
        yield from (specs.Embedding(self.embedding), specs.Positions())
        for _ in range(self.blocks):
            yield specs.Residual((norm, specs.Attention(self.heads)))
            yield specs.Residual((norm, *feedforward))
        yield from (norm, specs.Mean(), *self.dropout_layers())


AnyModelConfig = Annotated[
    DenseConfig | CNNConfig | ResNetConfig | RecurrentConfig | TransformerConfig,
    Field(discriminator="family"),
    BeforeValidator(lambda keys: {"family": "dense"} | keys if isinstance(keys, dict) else keys),
]
