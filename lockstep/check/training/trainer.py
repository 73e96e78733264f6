"""Running a model's own training step. All of this happens in the process of its file."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, field
from itertools import islice, product, zip_longest
from typing import Any, NamedTuple

import numpy as np

from lockstep.check.frameworks.model import Inputs, Model
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.training.record import Description, LossProbe, Output, Plan, Record, Targets
from lockstep.check.training.recorder import Recorder
from lockstep.check.training.rule import KNOWN_OPTIMIZERS
from lockstep.errors import BadInput

MAX_TARGET_FORMS = 32
TARGET_KINDS = {  # by a pattern for the name of the loss. The first that fits counts
    "binary": "binary|bce|dice|tversky",
    "classes": "categorical|cross_?entropy|nll|kl_?div|multi_margin",
    "real": "mse|mae|mean_?(squared|absolute)_?error|squared_error|l[12]_?loss|huber|log_?cosh",
}
SPECIAL_LOSSES = re.compile("ctc|circle|multilabel_margin", re.I)  # They take lists of labels.
# What a loss raises if it is given other arguments than it expects
UNSUITED_ERRORS = (TypeError, ValueError, RuntimeError, LookupError, AssertionError, AttributeError)
Form = tuple[str | int, ...]  # for each target: "dense", "flat", "column", "none" or an axis


def target_kind(loss: str) -> str | None:
    """Return what a built-in loss of this name takes for targets, if that is known."""
    return next(
        (kind for kind, names in TARGET_KINDS.items() if re.search(names, loss, re.I)), None
    )


class LossCall(NamedTuple):
    """A call of one of the framework's own losses."""

    name: str
    size: int  # of the predictions
    classes: int  # the length of the axis that it would take for classes
    broadcasts: bool = False
    place: str | None = None
    ignored_label: int | None = None  # unless it is PyTorch's default of -100

    @property
    def target_kind(self) -> str | None:
        return target_kind(self.name)


@dataclass
class DryRun:
    """What a step did up to its backward pass, where it was stopped."""

    calls: list[LossCall] = field(default_factory=list)
    reached_backward: bool = False
    output_gradients: list[Tensor | None] = field(default_factory=list)
    weight_gradients: Weights = field(default_factory=dict)
    evaluating: list[str] = field(default_factory=list)
    error: BadInput | None = None


class StopStep(BaseException):
    """Ends a dry run. The user's `except Exception` lets it through."""


class Trainer(ABC):
    """One framework's way to take a step. Targets reach it in the form that the step wants."""

    optimizer_name: str
    is_custom: bool  # as in a Record
    prefers_indices = False
    has_documented_batch = True  # If not, a step that raises may only want another kind of batch.
    has_known_loss = True  # If not, it may only want other targets.
    class_axes: list[int | None]

    @abstractmethod
    def outputs(self, inputs: Inputs) -> list[Output]:
        """Return the outputs in training mode."""

    @abstractmethod
    def layers(self) -> dict[str, tuple[str, str | None]]:
        """Return the name and the place of each variable's layer."""

    def left_out(self) -> set[str]:
        """Return the parameters that no optimizer holds."""
        return set()

    @abstractmethod
    def dry_run(self, inputs: Inputs, y: Targets, outputs: list[Tensor] | None = None) -> DryRun:
        """Start a step and change nothing. `outputs` take the place of the model's own."""

    @abstractmethod
    def recording(
        self, recorder: Recorder
    ) -> AbstractContextManager[Callable[[Inputs, Targets, float], Weights]]:
        """Give a function that takes a step with a gain on its gradients.

        It returns the weights after the step, and puts back those from before it.
        """


def make_trainer(model: Any) -> Trainer:
    """Each framework is imported only in the process that uses it."""
    if model.framework == "keras":
        from lockstep.check.frameworks.keras_training import KerasTrainer

        return KerasTrainer(model)
    if model.framework == "numpy":
        from lockstep.check.frameworks.numpy_training import NumpyTrainer

        return NumpyTrainer(model)
    if model.framework == "flax":
        from lockstep.check.frameworks.flax_training import FlaxTrainer

        return FlaxTrainer(model)
    if model.optimizer is None:
        from lockstep.check.frameworks.lightning_training import LightningTrainer

        return LightningTrainer(model)
    from lockstep.check.frameworks.torch_training import TorchTrainer

    return TorchTrainer(model)


def left_out_of_optimizer(model: Model) -> set[str]:
    """Return the parameters that stay as they are in training, whether or not they are frozen."""
    return make_trainer(model).left_out() if model.can_train else set()


def describe(model: Model, batches: list[Inputs]) -> Description:
    """Find out what targets the loss wants, by starting a step with several forms of them."""
    trainer = make_trainer(model)
    inputs, outputs = batches[0], _outputs_with_masks(trainer, batches)
    targets = tuple(np.zeros(each.values.shape) for each in outputs)
    trainer.class_axes = [None] * len(outputs)
    run = DryRun()
    choices: list[list[str | int]] = [
        ["dense", *range(each.ndim - 1, 0, -1), "flat"] for each in targets
    ]
    for form in _forms(choices):
        tried = trainer.dry_run(inputs, encode(targets, form, [None] * len(form)))
        run = tried if len(tried.calls) >= len(run.calls) else run
        if not tried.error:
            break
    calls = [call for call in run.calls if call.target_kind]
    for at, output in enumerate(outputs):
        shape = output.values.shape
        if call := next((each for each in calls if each.size == output.values.size), None):
            calls.remove(call)
            is_image = model.framework == "torch" and len(shape) > 3
            axes = [1, -1] if is_image else [-1, 1][: len(shape)]
            axis = next((each for each in axes if shape and shape[each] == call.classes), -1)
            outputs[at] = output._replace(
                target_kind=call.target_kind, class_axis=axis, ignored_label=call.ignored_label
            )
        elif not run.error and isinstance(taken := form[at], int) and shape[taken] > 1:
            outputs[at] = output._replace(target_kind="classes", class_axis=taken, is_guessed=True)
    if not tried.error:
        outputs = _noting_padding_class(trainer, inputs, outputs, form)
    is_known = trainer.optimizer_name in KNOWN_OPTIMIZERS
    special = next(filter(None, (SPECIAL_LOSSES.search(call.name) for call in run.calls)), None)
    return Description(
        outputs, trainer.layers(), is_known and run.reached_backward, special and special[0].lower()
    )


def _outputs_with_masks(trainer: Trainer, batches: list[Inputs]) -> list[Output]:
    """Return the outputs for the first batch, with the masks of every batch."""
    outputs = trainer.outputs(batches[0])
    if all(each.masks is None for each in outputs):
        return outputs
    by_output = zip(outputs, *map(trainer.outputs, batches[1:]), strict=True)
    masks = [[each.masks for each in group if each.masks is not None] for group in by_output]
    return [
        output._replace(masks=np.concatenate(found) if len(found) == len(batches) else None)
        for output, found in zip(outputs, masks, strict=True)
    ]


def _noting_padding_class(
    trainer: Trainer, inputs: Inputs, outputs: list[Output], form: Form
) -> list[Output]:
    """A loss may leave out class 0 by hand. It then has no gradient if every label is 0."""
    candidates = [
        at
        for at, each in enumerate(outputs)
        if isinstance(form[at], int) and each.values.ndim > 2 and each.ignored_label is None
    ]
    if not candidates:
        return outputs
    values = [each.values for each in outputs]
    zeros = encode(tuple(map(np.zeros_like, values)), form, [None] * len(form))
    gradients = trainer.dry_run(inputs, zeros, values).output_gradients
    return [
        output._replace(ignored_label=0)
        if at in candidates and gradient is not None and not np.nan_to_num(gradient).any()
        else output
        for at, (output, gradient) in enumerate(zip_longest(outputs, gradients))
    ]


def record_training(model: Model, plan: Plan) -> Record | str:
    """Take the steps of a plan. If no batch suits the step, return the error that it raised."""
    trainer = make_trainer(model)
    trainer.class_axes = plan.class_axes
    form, first = _choose_form(trainer, plan)
    if first.error:
        is_unsuited = not trainer.has_known_loss and isinstance(
            first.error.__cause__, UNSUITED_ERRORS
        )
        if trainer.has_documented_batch and not is_unsuited:
            raise first.error
        return str(first.error)
    recorder = Recorder(plan.samples, model.get_weights(), len(plan.gains))
    record = recorder.record
    record.optimizer, record.is_custom = trainer.optimizer_name, trainer.is_custom
    record.evaluating = first.evaluating
    record.loss_place = next((call.place for call in first.calls), None)
    if first.reached_backward:
        record.probe = _probe_loss(trainer, plan, form, recorder)
    targets = [encode(each, form, plan.ignored_labels) for each in plan.targets]
    record.target_shapes = [each.shape for each in targets[0]]
    try:
        with trainer.recording(recorder) as take_step:
            for step, gain in enumerate(plan.gains):
                batch = step % len(targets)
                recorder.end_step(take_step(plan.batches[batch], targets[batch], float(gain)))
    except BadInput as error:
        if trainer.has_documented_batch:
            raise
        return str(error)
    if not record.has_gradient.any():  # The step gets its gradients in a way of its own.
        record.gradients, record.has_gradient = record.seen, np.asarray(record.stepped.any(0))
        record.is_custom |= not record.stepped.any()
    return record


def encode(targets: Targets, form: Form, ignored_labels: list[int | None]) -> Targets:
    def encoded(target: Tensor, how: str | int, ignored: int | None) -> Tensor:
        if isinstance(how, int):
            labels = target.argmax(how)
            return labels if ignored is None else np.where(target.any(how), labels, ignored)
        if how == "column":
            return target[..., None]
        return target[..., 0] if how == "flat" and target.shape[-1:] == (1,) else target

    parts = zip(targets, form, ignored_labels, strict=True)
    return tuple(encoded(each, how, ignored) for each, how, ignored in parts if how != "none")


def replace_tensors(
    structure: Any, is_tensor: Callable[[Any], bool], change: Callable[[Any], Any]
) -> Any:
    """Return nested tuples, lists and dicts with each tensor changed, in their written order."""
    if is_tensor(structure):
        return change(structure)
    if isinstance(structure, Mapping):
        changed: Any = copy(structure)
        for key, item in structure.items():
            changed[key] = replace_tensors(item, is_tensor, change)
        return changed
    if isinstance(structure, list | tuple):
        items = [replace_tensors(item, is_tensor, change) for item in structure]
        return getattr(structure, "_make", type(structure))(items)
    return structure


def _forms(choices: list[list[str | int]]) -> Iterator[Form]:
    """A step may want a target for each output, or for the first one only."""
    yield from islice(product(*choices), MAX_TARGET_FORMS)
    if len(choices) > 1:
        yield from ((how, *["none"] * len(choices[1:])) for how in choices[0])


def _choose_form(trainer: Trainer, plan: Plan) -> tuple[Form, DryRun]:
    """Return the first form of targets that the step takes: the user's, or one not broadcast."""
    choices: list[list[str | int]] = []
    for target, axis, ignored, kept in zip(
        plan.targets[0], plan.class_axes, plan.ignored_labels, plan.kept_shapes, strict=True
    ):
        if axis is not None:
            prefers_indices = trainer.prefers_indices or ignored is not None
            choices.append([axis, "dense"] if prefers_indices else ["dense", axis])
        elif kept == (*target.shape, 1):
            choices.append(["column", "dense"])
        elif target.ndim > 1 and target.shape[-1] == 1:
            choices.append(["flat", "dense"] if kept == target.shape[:-1] else ["dense", "flat"])
        else:
            choices.append(["dense"])
    tried = []
    for form in _forms(choices):
        targets = encode(plan.targets[0], form, plan.ignored_labels)
        run = trainer.dry_run(plan.batches[0], targets)
        is_kept = any(y.shape == kept for y, kept in zip(targets, plan.kept_shapes, strict=False))
        broadcasts = any(call.broadcasts for call in run.calls)
        if not run.error and (is_kept or not broadcasts):
            return form, run
        tried.append((form, run))
    return min(tried, key=lambda each: each[1].error is not None)


def _probe_loss(trainer: Trainer, plan: Plan, form: Form, recorder: Recorder) -> LossProbe | None:
    found = []
    for targets in plan.probe_targets:
        run = trainer.dry_run(
            plan.batches[0], encode(targets, form, plan.ignored_labels), plan.probe_outputs
        )
        if all(each is None for each in run.output_gradients):
            return None
        pairs = zip(run.output_gradients, plan.probe_outputs, strict=True)
        found.append([np.zeros(like.shape) if each is None else each for each, like in pairs])
    gradients = [np.array(each, float) for each in zip(*found, strict=True)]
    return LossProbe(gradients, recorder.entries(run.weight_gradients))
