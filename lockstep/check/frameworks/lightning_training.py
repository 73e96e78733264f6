"""Taking the training step of a Lightning module as its Trainer would, without a Trainer."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer, lr_scheduler

from lockstep.check.frameworks.model import Inputs
from lockstep.check.frameworks.torch_model import TorchModel
from lockstep.check.frameworks.torch_training import PLATEAU, TorchTrainer
from lockstep.check.frameworks.torch_training_watch import read_settings
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.places import defined_at
from lockstep.check.training.record import Targets
from lockstep.check.training.recorder import Recorder
from lockstep.errors import BadInput

ASSUMED_STEPS = 1000  # what a module is told if it asks its Trainer how long training is


class LightningTrainer(TorchTrainer):
    doing = "training_step()"
    has_documented_batch = False
    arrangements = (
        lambda x, y: [x.packed, y.packed],
        lambda x, y: [*x.items, *y.items],
        lambda x, y: [*x.items, y.packed],
        lambda x, y: [x.packed, *y.items],
        lambda x, y: x.packed,
    )
    module: Any

    def __init__(self, model: TorchModel) -> None:
        self.progress = SimpleNamespace(
            global_step=0,
            current_epoch=0,
            max_epochs=1,
            max_steps=ASSUMED_STEPS,
            estimated_stepping_batches=ASSUMED_STEPS,
            num_training_batches=ASSUMED_STEPS,
            global_rank=0,
            local_rank=0,
            world_size=1,
            is_global_zero=True,
            logger=None,
            loggers=[],
        )
        self.frequencies: dict[int, int] = {}  # of each scheduler, by its id
        self.all_schedulers: list[Any] = []
        self.epoch_schedulers: list[Any] = []
        super().__init__(model)
        self.own_step, self.prefers_indices = None, True

    def configure(self) -> tuple[list[Any], list[Any]]:
        with self.model.file.running("configure_optimizers()"), self._attached():
            found = list(_optimizers_and_schedules(self.module.configure_optimizers()))
        schedules = [each for each in found if isinstance(each, Mapping)]
        self.all_schedulers = [each["scheduler"] for each in schedules]
        stepped = []
        for schedule in schedules if self.module.automatic_optimization else []:
            scheduler = schedule["scheduler"]
            is_plateau = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
            if schedule.get("interval") == "step" and not is_plateau:
                stepped.append(scheduler)
                self.frequencies[id(scheduler)] = schedule.get("frequency", 1)
            else:
                by_epoch = (
                    f"{type(scheduler).__name__} advances once an epoch, as it does without "
                    '"interval": "step", and the length of an epoch is not known'
                )
                self.idle_schedulers.append(PLATEAU if is_plateau else by_epoch)
                self.epoch_schedulers += [] if is_plateau else [scheduler]
        return [each for each in found if isinstance(each, Optimizer)], stepped

    @contextmanager
    def recording(
        self, recorder: Recorder
    ) -> Iterator[Callable[[Inputs, Targets, float], Weights]]:
        with super().recording(recorder) as take_step:
            recorder.record.step_place = defined_at(self.module.training_step)
            recorder.record.schedule_counts_steps = True
            yield take_step
        if self.epoch_schedulers:
            with suppress(BadInput), self.model.file.running("The scheduler"):
                recorder.record.stepwise_rates = self._rates_by_step(recorder)

    def _rates_by_step(self, recorder: Recorder) -> Tensor:
        """Return the rates that the schedulers by epoch give if they advance at every step."""
        names = {id(each): name for name, each in self.parameters.items()}
        rates = np.zeros(recorder.record.stepped.shape)
        for row in rates:
            for optimizer in self.optimizers:
                settings = read_settings(optimizer, names)
                row += [settings.get(each.variable, {}).get("lr", 0) for each in recorder.samples]
            for scheduler in self.epoch_schedulers:
                super().advance(scheduler)
        return rates

    def step(self, x: list[torch.Tensor], y: list[torch.Tensor]) -> None:
        module, batch, number = self.module, self.layout.batch(x, y), self.progress.global_step
        takes_number = len(inspect.signature(module.training_step).parameters) > 1
        result = None

        def closure() -> Any:
            nonlocal result
            result = module.training_step(*[batch, number][: 1 + takes_number])
            loss = result.get("loss") if isinstance(result, Mapping) else result
            if module.automatic_optimization and loss is not None:
                optimizer = self.optimizers[0]
                module.on_before_zero_grad(optimizer)
                module.optimizer_zero_grad(0, number, optimizer)
                self._backward(loss)
                module.on_before_optimizer_step(optimizer)
                module.configure_gradient_clipping(optimizer)
            return loss

        with self._attached():
            module.on_train_batch_start(batch, number)
            if module.automatic_optimization:
                module.optimizer_step(0, number, self.optimizers[0], closure)
            else:
                closure()
            module.on_train_batch_end(result, batch, number)
        self.progress.global_step += 1

    def advance(self, scheduler: Any) -> None:
        if self.progress.global_step % self.frequencies[id(scheduler)] == 0:
            if isinstance(scheduler, lr_scheduler.OneCycleLR):
                super().advance(scheduler)
            else:
                with self._attached():
                    self.module.lr_scheduler_step(scheduler, None)

    def _backward(self, loss: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        self.module.on_before_backward(loss)
        self.module.backward(loss, *args, **kwargs)
        self.module.on_after_backward()

    @contextmanager
    def _attached(self) -> Iterator[None]:
        """Give the module stand-ins for its Trainer, and for the methods that need one."""
        stand_ins = {
            "_trainer": self.progress,
            "log": _do_nothing,
            "log_dict": _do_nothing,
            "print": _do_nothing,
            "optimizers": lambda *_, **__: _one_or_list(self.optimizers),
            "lr_schedulers": lambda: _one_or_list(self.all_schedulers),
            "toggle_optimizer": _do_nothing,
            "untoggle_optimizer": _do_nothing,
            "manual_backward": self._backward,
            "clip_gradients": _clip_gradients,
        }
        attributes = vars(self.module)
        before = {name: attributes[name] for name in stand_ins if name in attributes}
        attributes.update(stand_ins)
        try:
            yield
        finally:
            for name in stand_ins:
                del attributes[name]
            attributes.update(before)


def _optimizers_and_schedules(returned: Any) -> Iterator[Any]:
    """Flatten any result of configure_optimizers(). Each scheduler comes in a dictionary."""
    if isinstance(returned, list | tuple):
        for item in returned:
            yield from _optimizers_and_schedules(item)
    elif isinstance(returned, Mapping) and "optimizer" in returned:
        yield from _optimizers_and_schedules([returned["optimizer"], returned.get("lr_scheduler")])
    elif isinstance(returned, Mapping | Optimizer):
        yield returned
    elif returned is not None:
        yield {"scheduler": returned}


def _clip_gradients(
    optimizer: Optimizer,
    gradient_clip_val: float | None = None,
    gradient_clip_algorithm: str | None = None,
) -> None:
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    if gradient_clip_val and gradient_clip_algorithm == "value":
        torch.nn.utils.clip_grad_value_(parameters, gradient_clip_val)
    elif gradient_clip_val:
        torch.nn.utils.clip_grad_norm_(parameters, gradient_clip_val)


def _one_or_list(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items or None


def _do_nothing(*_: Any, **__: Any) -> None:
    pass
