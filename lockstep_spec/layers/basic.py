"""The layers of a dense network, most of which also take images and sequences."""

from dataclasses import dataclass

from lockstep_spec.layers.base import LayerSpec, Parameter, bias, matrix
from lockstep_spec.shapes import Shape


@dataclass(frozen=True)
class Dense(LayerSpec):
    """A fully connected layer. In a sequence it maps each token's vector by itself."""

    type = "dense"
    takes = ("vector", "sequence")
    stackable = True

    units: int

    def output_shape(self, shape: Shape) -> Shape:
        return shape.with_features(self.units)

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        return {"weight": matrix(shape.features, self.units), "bias": bias(self.units)}


@dataclass(frozen=True)
class Activation(LayerSpec):
    type = "activation"
    stackable = True

    function: str  # a key of each implementation's ACTIVATIONS


@dataclass(frozen=True)
class Dropout(LayerSpec):
    type = "dropout"
    stackable = True

    rate: float  # the share of the values that a step drops

    def __post_init__(self) -> None:
        if not 0 <= self.rate < 1:
            raise ValueError(f"rate should be at least 0 and below 1, but is {self.rate}")


@dataclass(frozen=True)
class LayerNorm(LayerSpec):
    """Normalises the last axis: a vector, a token's vector or a pixel's channels."""

    type = "layer_norm"
    prefix = "norm"
    stackable = True

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        width = (shape.features,)
        return {"weight": Parameter(width, "ones"), "bias": Parameter(width, "zeros")}


@dataclass(frozen=True)
class BatchNorm(LayerSpec):
    """Normalises each feature over a batch's rows, or each channel over all its pixels."""

    type = "batch_norm"
    prefix = "norm"
    takes = ("vector", "image")  # in a sequence, the frameworks would count the padding
    stackable = True

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        return LayerNorm().parameters(shape)

    def statistics(self, shape: Shape) -> dict[str, Parameter]:
        width = (shape.features,)
        return {"running_mean": Parameter(width, "zeros"), "running_var": Parameter(width, "ones")}


@dataclass(frozen=True)
class Residual(LayerSpec):
    """Gives body(x) + shortcut(x). An empty shortcut passes x on as it is."""

    type = "residual"

    body: tuple[LayerSpec, ...]
    shortcut: tuple[LayerSpec, ...] = ()

    def __post_init__(self) -> None:
        if not self.body:
            raise ValueError("body should have at least one layer")
