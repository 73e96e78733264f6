"""Taking and watching the training step of a PyTorch file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import nn
from torch.optim import lr_scheduler
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from lockstep.check.frameworks.build import CREATED_AT
from lockstep.check.frameworks.model import Inputs, flatten, keys_of
from lockstep.check.frameworks.torch_model import TorchModel, to_array
from lockstep.check.frameworks.torch_noise import Repeatable
from lockstep.check.frameworks.torch_training_watch import (
    WatchedStep,
    evaluating_layers,
    is_sigmoid,
    optimizer_name,
    read_settings,
    with_outputs,
)
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.places import current_place, defined_at
from lockstep.check.training.record import Output, Targets
from lockstep.check.training.recorder import Recorder
from lockstep.check.training.trainer import DryRun, StopStep, Trainer, target_kind
from lockstep.errors import BadInput

STARTING_EMPTY = ("SGD", "Adam", "NAdam", "RMSprop", "Adadelta")  # They have no state at first.
PLATEAU = "ReduceLROnPlateau follows the validation loss"
Arrangement = Callable[["Tensors", "Tensors"], Any]


class Tensors(NamedTuple):
    """The inputs or the targets of a batch."""

    items: list[torch.Tensor]
    keys: Sequence[str] | None

    @property
    def packed(self) -> Any:
        """The tensors as one argument: a dict, a tensor or a tuple."""
        if self.keys:
            return dict(zip(self.keys, self.items, strict=False))  # Later targets may be left out.
        return self.items[0] if len(self.items) == 1 else tuple(self.items)


class Layout(NamedTuple):
    """One way in which a step may want its batch."""

    arrange: Arrangement
    input_keys: Sequence[str] | None = None
    target_keys: Sequence[str] | None = None

    def batch(self, x: list[torch.Tensor], y: list[torch.Tensor]) -> Any:
        return self.arrange(Tensors(x, self.input_keys), Tensors(y, self.target_keys))


class TorchTrainer(Trainer):
    doing = "step()"
    arrangements: tuple[Arrangement, ...] = (lambda x, y: [x.packed, y.packed],)
    layout: Layout

    def __init__(self, model: TorchModel) -> None:
        self.model, self.module = model, model.module
        self.parameters = dict(self.module.named_parameters())
        self.kept_in_eval = evaluating_layers(self.module.train())  # by its own train(), on purpose
        self.own_step = getattr(model.file.module, "step", None)
        self.prefers_indices = self.own_step is None
        self.has_known_loss = bool(target_kind(type(model.loss_fn).__name__))
        self.idle_schedulers: list[str] = []
        self.layouts: list[Layout] = []
        if model.optimizer is not None and self.own_step is None:
            self.doing = "Training with loss_fn(outputs, y)"
        self.optimizers, self.schedulers = self.configure()
        names = dict.fromkeys(map(optimizer_name, self.optimizers))
        self.optimizer_name = " and ".join(names)
        self.is_custom = not all(
            type(each).__module__.startswith("torch.") for each in self.optimizers
        )

    def configure(self) -> tuple[list[Any], list[Any]]:
        """Return the optimizers, and the schedulers that advance with every step."""
        scheduler = self.model.scheduler
        if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
            self.idle_schedulers.append(PLATEAU)
            scheduler = None
        return [self.model.optimizer], [scheduler] if scheduler else []

    def step(self, x: list[torch.Tensor], y: list[torch.Tensor]) -> None:
        optimizer = self.optimizers[0]
        if self.own_step:
            self.own_step(self.module, optimizer, self.model.loss_fn, *self.layout.batch(x, y))
        else:
            optimizer.zero_grad()
            self._usual_loss(self.model.call_module(self.module, x), y).backward()
            optimizer.step()

    def advance(self, scheduler: Any) -> None:
        """A scheduler that is made for a number of steps keeps its last rate after them."""
        if scheduler.last_epoch + 1 < getattr(scheduler, "total_steps", float("inf")):
            scheduler.step()

    def outputs(self, inputs: Inputs) -> list[Output]:
        with self.model.file.running("Training"), self.model.keeping_buffers(), Repeatable():
            found = self.model.forward(self.model.to_tensors(inputs), training=True)
        return [Output(to_array(each), is_sigmoid(each)) for each in found]

    def layers(self) -> dict[str, tuple[str, str | None]]:
        owners = {name: name.rpartition(".")[0] for name in self.parameters}
        return {
            name: (owner or name, CREATED_AT.get(id(self.module.get_submodule(owner))))
            for name, owner in owners.items()
        }

    def left_out(self) -> set[str]:
        groups = [group for each in self.optimizers for group in each.param_groups]
        held = {id(each) for group in groups for each in group["params"]}
        return {name for name, each in self.parameters.items() if id(each) not in held}

    def dry_run(self, inputs: Inputs, y: Targets, outputs: list[Tensor] | None = None) -> DryRun:
        """Keep the first layout of a batch that the step takes."""
        if not self.layouts:
            self.layouts = self._possible_layouts(inputs)
            self.layout = self.layouts[0]
        kept, first = self.layout, self._dry_run(inputs, y, outputs)
        if first.error and not first.calls and outputs is None:
            for layout in (each for each in self.layouts if each is not kept):
                self.layout = layout
                run = self._dry_run(inputs, y, None)
                if run.calls or not run.error:
                    return run
            self.layout = kept
        return first

    def _possible_layouts(self, inputs: Inputs) -> list[Layout]:
        """Dicts come first if the model's inputs or outputs have keys, and then tuples."""
        with self.model.file.running("Training"), self.model.keeping_buffers(), Repeatable():
            keys = keys_of(self.model.call(self.model.to_tensors(inputs), True), torch.is_tensor)
        names = tuple(key for key in keys if key is not None)
        input_keys = dict.fromkeys([self.model.input_names, None])
        target_keys: list[Sequence[str] | None] = [None]
        if names and len(set(names)) == len(keys):
            target_keys = [names, None] if len(names) > 1 else [None, names]
        if len(keys) > 1 or names or self.model.input_names:
            self.has_documented_batch = False
        return [Layout(*each) for each in product(self.arrangements, input_keys, target_keys)]

    def _dry_run(self, inputs: Inputs, y: Targets, outputs: list[Tensor] | None) -> DryRun:
        run, x = DryRun(), self.model.to_tensors(inputs)
        leaves = [each.requires_grad_() for each in self.model.to_tensors(tuple(outputs or ()))]
        trainable = self._trainable()

        def stop(loss: torch.Tensor, _: Any) -> None:
            run.reached_backward = True
            run.evaluating = [
                k for k in evaluating_layers(self.module) if k not in self.kept_in_eval
            ]
            if leaves and loss.requires_grad:
                sources = [*leaves, *trainable.values()]
                found = torch.autograd.grad(loss.sum(), sources, allow_unused=True)
                run.output_gradients = [
                    None if g is None else to_array(g) for g in found[: len(leaves)]
                ]
                run.weight_gradients = _arrays(
                    dict(zip(trainable, found[len(leaves) :], strict=True))
                )
            raise StopStep

        try:
            with (
                self.model.file.running(self.doing),
                self._leaving_no_trace(),
                with_outputs(self.model, x, leaves),
                WatchedStep(stop, run.calls),
            ):
                self.module.train()
                self.step(x, self.model.to_tensors(y))
        except StopStep:
            pass
        except BadInput as error:
            run.error = error
        return run

    @contextmanager
    def recording(
        self, recorder: Recorder
    ) -> Iterator[Callable[[Inputs, Targets, float], Weights]]:
        record, trainable = recorder.record, self._trainable()
        record.idle_schedulers, record.schedule_counts_steps = self.idle_schedulers, False
        record.step_place = defined_at(self.own_step) if self.own_step else None
        names = {id(each): name for name, each in self.parameters.items()}
        start = [(each, each.detach().clone()) for each in self.model.variables.values()]
        sampled = {each.variable: self.parameters[each.variable] for each in recorder.samples}
        arrived: dict[str, torch.Tensor] = {}

        def backward(gain: float, loss: torch.Tensor, run: Callable[[Any], None]) -> None:
            arrived.clear()
            run(loss * gain)
            recorder.note_backward(float(loss.detach().sum()), _arrays(arrived))

        def note_step(optimizer: Any, *_: Any) -> None:
            record.step_place = record.step_place or current_place()
            gradients = _arrays({name: each.grad for name, each in trainable.items()})
            recorder.note_optimizer_step(gradients, read_settings(optimizer, names))

        def note_closure(optimizer: Any, args: Any, kwargs: Any) -> None:
            if any(map(callable, [*args[1:], *kwargs.values()])):  # It made the gradients.
                note_step(optimizer)

        def take_step(inputs: Inputs, y: Targets, gain: float) -> Weights:
            with self.model.file.running(self.doing):
                if self.own_step:  # It may update the weights without the optimizer.
                    recorder.note_settings(read_settings(self.optimizers[0], names))
                with WatchedStep(partial(backward, gain), []):
                    self.step(self.model.to_tensors(inputs), self.model.to_tensors(y))
                for scheduler in self.schedulers:
                    self.advance(scheduler)
            after = _arrays(sampled)
            for variable, values in start:
                variable.data.copy_(values)
            return after

        if self.optimizer_name in STARTING_EMPTY:  # The file may have trained the model already.
            self.optimizers[0].state.clear()
        with ExitStack() as stack:
            stack.enter_context(register_optimizer_step_pre_hook(note_step))
            stack.enter_context(register_optimizer_step_post_hook(note_closure))
            for name, parameter in sampled.items():
                stack.enter_context(parameter.register_hook(partial(_keep, arrived, name)))
            self.module.train().zero_grad()
            yield take_step

    def _trainable(self) -> dict[str, nn.Parameter]:
        return {name: each for name, each in self.parameters.items() if each.requires_grad}

    def _usual_loss(self, outputs: Any, y: list[torch.Tensor]) -> torch.Tensor:
        """Several outputs may share one built-in loss, have one each, or go to a function."""
        loss_fn: Any = self.model.loss_fn
        if not isinstance(loss_fn, list | tuple):
            if not type(loss_fn).__module__.startswith("torch."):
                return loss_fn(outputs, Tensors(y, self.layout.target_keys).packed)
            loss_fn = [loss_fn] * len(y)
        tensors = flatten(outputs, torch.is_tensor)
        total: Any = 0
        for each, output, target, axis in zip(loss_fn, tensors, y, self.class_axes, strict=True):
            if axis is not None and isinstance(each, nn.CrossEntropyLoss | nn.NLLLoss):
                target = target.movedim(axis, 1) if target.ndim == output.ndim else target
                output = output.movedim(axis, 1)
            total = total + each(output, target)
        return total

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        """Put back the weights, and the counters that a step keeps in the usual places."""
        owners = [self.model.file.module, self.module, self.own_step, *self.optimizers]
        groups = [group for each in self.optimizers for group in each.param_groups]
        weights = self.model.get_weights()
        with ExitStack() as stack:
            for names in [*(vars(each) for each in owners if hasattr(each, "__dict__")), *groups]:
                stack.enter_context(patch.dict(names))
            stack.callback(self.model.set_weights, weights)
            yield


def _keep(gradients: dict[str, torch.Tensor], name: str, gradient: torch.Tensor) -> None:
    gradients[name] = gradient


def _arrays(tensors: Mapping[str, torch.Tensor | None]) -> Weights:
    with torch._C.DisableTorchFunction():  # A mode would slow each of these calls down.
        return {
            name: to_array(each.to_dense()) for name, each in tensors.items() if each is not None
        }
