"""What every layer spec has in common."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, NamedTuple

from lockstep_spec.shapes import Kind, Shape

LAYER_TYPES: dict[str, "type[LayerSpec]"] = {}  # by their names in `model.layers`


class Parameter(NamedTuple):
    """One tensor of a layer."""

    shape: tuple[int, ...]  # of a matrix: (inputs, outputs)
    # "weights" and "biases" are drawn as `Schedule.init` and `Schedule.bias_init` say.
    init: Literal["weights", "biases", "zeros", "ones"]
    penalised: bool = False  # whether the L1 and L2 penalties apply


def matrix(*shape: int) -> Parameter:
    return Parameter(shape, "weights", penalised=True)


def bias(width: int) -> Parameter:
    return Parameter((width,), "biases")


@dataclass(frozen=True)
class LayerSpec:
    """A layer's settings. A subclass that sets `type` can be named in `model.layers`."""

    type: ClassVar[str]
    prefix: ClassVar[str] = ""  # "conv" names its layers conv0, conv1... By default it is the type
    takes: ClassVar[tuple[Kind, ...]] = ("vector", "image", "sequence")
    stackable: ClassVar[bool] = False  # whether several seeds can train at once: see stack.py

    def __init_subclass__(cls) -> None:
        if "type" in vars(cls):
            LAYER_TYPES[cls.type] = cls

    def __post_init__(self) -> None:
        """Refuse a whole number below 1, or below the `minimum` in its field's metadata."""
        for field in fields(self):
            value, minimum = getattr(self, field.name), field.metadata.get("minimum", 1)
            if isinstance(value, int) and not isinstance(value, bool) and value < minimum:
                raise ValueError(f"{field.name} should be at least {minimum}, but is {value}")

    def to_record(self) -> dict[str, Any]:
        """Return the layer's type and settings, as `model.layers` and a stored model have them."""
        return {"type": self.type} | {f.name: getattr(self, f.name) for f in fields(self)}

    def output_shape(self, shape: Shape) -> Shape:
        """Return the output's shape for this input, or raise a ValueError if it doesn't fit."""
        return shape

    def parameters(self, shape: Shape) -> dict[str, Parameter]:
        """Return the tensors that are trained, for an input of this shape."""
        return {}

    def statistics(self, shape: Shape) -> dict[str, Parameter]:
        """Return the tensors that the forward pass updates, such as running averages."""
        return {}

    def working_size(self, shape: Shape) -> int:
        """Return the size of the largest array that the layer needs for one example."""
        return self.output_shape(shape).size
