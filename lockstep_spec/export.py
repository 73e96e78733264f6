"""The interface of a framework's `export.py`, which has `save(file, spec, weights, constants)`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class LayerConstants:
    """The constants in which a framework's built-in layers may differ from Lockstep's."""

    norm_eps: float = 1e-5
    layer_norm_eps: float | None = None  # if LayerNorm has another eps than BatchNorm
    leak: float = 0.01  # the negative slope of leaky ReLU
    gelu: Literal["erf", "tanh"] = "erf"  # the exact function, or its approximation

    @property
    def eps_of_layer_norm(self) -> float:
        return self.layer_norm_eps or self.norm_eps


class Exported(NamedTuple):
    """What `save` returns, once it has written the file."""

    layers: list[str]  # each layer's name, or the code that creates it
    source: str | None = None  # a Python module that loads the file, if one is needed
