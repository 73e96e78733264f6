"""The settings that say exactly what the reference network computes, mistakes included.

A field of type `str | None` names an entry of the catalogue. None means the standard formula.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

# The fields that belong to each phase of a training step. All others belong to the update.
PHASE_FIELDS = {
    "forward": "predicts_logits activation negative_slope linear_map output_activation "
    "output_guard output_guard_size",
    "loss": "loss loss_scale output_error loss_guard loss_guard_size loss_divisor row_limit "
    "l1 l2 l2_bias penalty_divisor",
    "gradient": "derivative backward bias_gradient weight_gradient_scale bias_gradient_scale",
}
_PHASE_OF_FIELD = {name: phase for phase, names in PHASE_FIELDS.items() for name in names.split()}


@dataclass(frozen=True)
class LayerConfig:
    """A dense layer and its activation."""

    inputs: int
    outputs: int
    activation: str = "linear"
    negative_slope: float = 0.01  # of leaky_relu
    has_bias: bool = True
    l1: float = 0.0  # l1 * sign(w) is added to the gradient
    l2: float = 0.0  # l2 * w is added to the gradient
    l2_bias: float = 0.0
    decay: float = 0.0  # each step subtracts lr * decay * w, as in AdamW
    decay_bias: float = 0.0
    weight_gradient_scale: float = 1.0
    bias_gradient_scale: float = 1.0

    linear_map: str | None = None
    derivative: str | None = None
    backward: str | None = None
    bias_gradient: str | None = None


class RowLimit(NamedTuple):
    """A mistake that affects only batches of more than `rows` rows."""

    kind: str  # an entry of the catalogue
    rows: int


class Change(NamedTuple):
    """A new value for one field of a config."""

    field: str
    value: Any
    layers: tuple[int, ...] = ()  # empty for a field of `ReferenceConfig` itself

    @property
    def phase(self) -> str:
        return _PHASE_OF_FIELD.get(self.field, "update")


@dataclass(frozen=True)
class ReferenceConfig:
    """A dense network, its loss and its optimizer."""

    layers: tuple[LayerConfig, ...]
    loss: str
    optimizer: str  # AdamW is "adam" with a `decay` in each layer
    lr: float
    predicts_logits: bool = False
    loss_scale: float = 1.0
    momentum: float = 0.9
    beta1: float = 0.9
    beta2: float = 0.999
    rho: float = 0.99
    eps: float = 1e-8
    clip_limit: float = 0.0
    penalty_after_clipping: bool = False  # as with PyTorch's weight_decay
    output_guard_size: float = 0.0
    loss_guard_size: float = 0.0
    row_limit: RowLimit | None = None

    output_activation: str | None = None
    output_guard: str | None = None
    output_error: str | None = None
    loss_guard: str | None = None
    loss_divisor: str | None = None
    penalty_divisor: str | None = None
    batching: str | None = None
    clipping: str | None = None
    nesterov_form: str | None = None
    eps_placement: str | None = None
    bias_correction: str | None = None
    step_count: str | None = None

    @property
    def sizes(self) -> list[int]:
        return [self.layers[0].inputs, *(layer.outputs for layer in self.layers)]

    @property
    def all_layers(self) -> tuple[int, ...]:
        return tuple(range(len(self.layers)))

    @property
    def is_adaptive(self) -> bool:
        """Whether the optimizer divides by the gradient's size, which hides a factor on it."""
        return self.optimizer in ("rmsprop", "adam")

    def get(self, field: str, layers: Iterable[int] = ()) -> Any:
        """Return a field of the first of these layers, or of the config if there are none."""
        return getattr(next((self.layers[index] for index in layers), self), field)

    def with_changes(self, *changes: Change) -> "ReferenceConfig":
        """Return a copy with the changes applied in order."""
        layers, fields = list(self.layers), {}
        for field, value, indices in changes:
            for index in indices:
                layers[index] = replace(layers[index], **{field: value})
            if not indices:
                fields[field] = value
        return replace(self, layers=tuple(layers), **fields)

    def without(self, change: Change, original: "ReferenceConfig") -> "ReferenceConfig":
        """Return a copy in which the changed field has its value from `original` again."""
        return self.with_changes(change._replace(value=original.get(change.field, change.layers)))


def changes_between(old: ReferenceConfig, new: ReferenceConfig) -> list[Change]:
    """Return the changes that turn `old` into `new`. Equal changes in several layers are merged."""
    changes = [
        Change(field, value)
        for field, value in vars(new).items()
        if field != "layers" and value != getattr(old, field)
    ]
    layers_of: dict[tuple[str, Any, Any], list[int]] = {}
    for index, (before, after) in enumerate(zip(old.layers, new.layers, strict=True)):
        for field, value in vars(after).items() if before != after else ():
            if value != getattr(before, field):
                layers_of.setdefault((field, value, getattr(before, field)), []).append(index)
    return changes + [
        Change(field, value, tuple(layers)) for (field, value, _), layers in layers_of.items()
    ]
