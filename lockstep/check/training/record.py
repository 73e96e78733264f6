"""What the parent asks of a side's training, and what comes back. It is all plain NumPy data."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lockstep.check.frameworks.model import Inputs
from lockstep.check.graph.views import Tensor

Targets = tuple[Tensor, ...]  # one for each output, of that output's shape. Classes are one-hot

# The numeric settings of every known optimizer, with the values at which they do nothing.
NEUTRAL_SETTINGS = dict.fromkeys(
    (
        *("lr", "momentum", "dampening", "nesterov", "momentum_decay", "maximize"),
        *("beta1", "beta2", "rho", "eps", "amsgrad", "centered", "initial_accumulator"),
        *("coupled_decay", "decoupled_decay"),
    ),
    0.0,
)


class Sample(NamedTuple):
    """Some entries of one variable. All samples have the same number of entries."""

    layer: str
    place: str | None
    variable: str
    indices: Tensor  # into the flattened variable


class Output(NamedTuple):
    """One output of a model, and what its loss wants for a target."""

    values: Tensor  # for the first batch, in training mode
    is_sigmoid: bool = False
    target_kind: str | None = None  # "classes", "binary" or "real", if the loss is a known one
    class_axis: int = -1
    is_guessed: bool = False  # the loss is not a known one, but it takes class indices
    ignored_label: int | None = None  # the class index that its loss leaves out
    masks: Tensor | None = None  # (batches, *its shape): False where Keras masks it


class Description(NamedTuple):
    """What has to be known of a side before its targets can be made."""

    outputs: list[Output]
    layers: dict[str, tuple[str, str | None]]  # the name and the place of each variable's layer
    is_predictable: bool  # its optimizer is a known one, and its gradients can be scaled
    special_loss: str | None  # the name of a built-in loss that random targets make no sense for


class Plan(NamedTuple):
    """The training to record. Step t takes batch t modulo their number."""

    batches: list[Inputs]
    targets: list[Targets]  # one for each batch
    class_axes: list[int | None]  # of each target, if it is one-hot
    ignored_labels: list[int | None]  # of each target: the index that a row of zeros stands for
    kept_shapes: list[tuple[int, ...] | None]  # of the user's targets, even if a loss broadcasts
    samples: list[Sample]
    gains: Tensor  # a factor on the gradients of each step
    probe_outputs: list[Tensor]  # what to put in place of the outputs, to see the loss alone
    probe_targets: list[Targets]


class LossProbe(NamedTuple):
    """The loss on the first batch, with the plan's outputs in place of the model's own."""

    output_gradients: list[Tensor]  # for each output: (probe targets, *the output's shape)
    penalty_gradients: Tensor  # (samples, entries): what reaches the weights past the outputs


@dataclass
class Record:
    """The steps of one side. Each of them starts from the same weights."""

    weights: Tensor  # (samples, entries), in the model's own dtype
    losses: Tensor  # (steps,), without the gain. NaN where no loss was seen
    gradients: Tensor  # (steps, samples, entries), from backpropagation, times the gain
    seen: Tensor  # the same shape: what the optimizer got, after accumulation and clipping
    updates: Tensor  # the same shape: the weights after the step minus those before it
    stepped: Tensor  # (steps, samples): whether the optimizer got a gradient
    norms: Tensor  # (steps, samples): of the whole tensor that the optimizer got
    total_norms: Tensor  # (steps,): of all those tensors together, sampled or not
    has_gradient: Tensor  # (samples,): whether backpropagation ever reached the variable
    settings: dict[str, Tensor]  # for each of NEUTRAL_SETTINGS: (steps, samples)
    ranks: dict[str, int]  # the number of axes of each variable
    optimizer: str  # one of KNOWN_OPTIMIZERS, where AdamW is "Adam", or the name of its class
    is_custom: bool = False  # a subclass, an option or several backward passes may change the rule
    probe: LossProbe | None = None  # None if the loss is not computed from the model's outputs
    evaluating: list[str] = field(default_factory=list)  # kinds of layer not in training mode
    stale_norms: list[str] = field(default_factory=list)  # The step loses their new statistics.
    # The line of each dropout that gets the same random key at every step.
    repeated_masks: list[str | None] = field(default_factory=list)
    masks_error: str | None = None  # why that could not be found out
    sparse: set[str] = field(default_factory=set)  # Keras squares their repeated rows apart.
    target_shapes: list[tuple[int, ...]] = field(default_factory=list)  # as the step took them
    loss_place: str | None = None
    step_place: str | None = None
    idle_schedulers: list[str] = field(default_factory=list)  # each with why it was not run
    stepwise_rates: Tensor | None = None  # (steps, samples): if those by epoch went by step
    schedule_counts_steps: bool = True  # A bare PyTorch scheduler may be meant for epochs.
