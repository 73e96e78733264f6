"""Taking and watching the training step of a hand-written network's reference."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from lockstep.check.frameworks.model import Inputs
from lockstep.check.frameworks.numpy_model import NumpyModel
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.handwritten import backpropagation, formulas, reference
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.optimizer import Moments, Optimizer
from lockstep.check.training.record import Output, Targets
from lockstep.check.training.recorder import Recorder
from lockstep.check.training.trainer import DryRun, LossCall, Trainer

OPTIMIZERS = {  # the usual name of each, and the fields of the config that it reads
    "sgd": ("SGD", ("lr",)),
    "momentum": ("SGD", ("lr", "momentum")),
    "nesterov": ("SGD", ("lr", "momentum")),
    "rmsprop": ("RMSprop", ("lr", "rho", "eps")),
    "adam": ("Adam", ("lr", "beta1", "beta2", "eps")),
}


class NumpyTrainer(Trainer):
    """Each batch counts as the whole data set, for the conventions that divide by its size."""

    is_custom = False

    def __init__(self, model: NumpyModel) -> None:
        self.model, self.config = model, model.config
        self.optimizer_name = OPTIMIZERS[self.config.optimizer][0]
        self.has_coupled_decay = self.config.penalty_after_clipping and not self.config.get(
            "l1", self.config.all_layers
        )

    def outputs(self, inputs: Inputs) -> list[Output]:
        is_sigmoid = self.config.layers[-1].activation == "sigmoid"
        return [
            Output(self.model.predict(inputs)[0], is_sigmoid and not self.config.predicts_logits)
        ]

    def layers(self) -> dict[str, tuple[str, str | None]]:
        return {name: (name.partition(".")[0], None) for name in self.model.names.values()}

    def dry_run(self, inputs: Inputs, y: Targets, outputs: list[Tensor] | None = None) -> DryRun:
        config, (x, targets) = self.config, self._batch(inputs, y)
        run = DryRun([LossCall(config.loss, targets.size, targets.shape[1])], reached_backward=True)
        if outputs:
            if config.predicts_logits:
                probabilities = formulas.activate(config.layers[-1], outputs[0])
                slopes = formulas.canonical_error(config, probabilities, targets)
            else:
                slopes = formulas.loss_derivative(config, outputs[0], targets)
            divisor = 1 if config.loss_divisor == "sum" else len(x)
            run.output_gradients = [slopes * config.loss_scale / divisor]
            run.weight_gradients = self._gradients(0.0, not self.has_coupled_decay, x, targets)
        return run

    @contextmanager
    def recording(
        self, recorder: Recorder
    ) -> Iterator[Callable[[Inputs, Targets, float], Weights]]:
        optimizer, start = _WatchedOptimizer(self.config), self.model.get_weights()

        def take_step(inputs: Inputs, y: Targets, gain: float) -> Weights:
            batch, is_coupled = self._batch(inputs, y), self.has_coupled_decay
            recorder.note_backward(np.nan, self._gradients(gain, gain * (not is_coupled), *batch))
            after = self._step(
                _scaled(self.config, gain, 1 if is_coupled else gain), optimizer, *batch
            )
            given, decays = (
                self.model.by_name(optimizer.given),
                self._gradients(0, is_coupled, *batch),
            )
            recorder.note_optimizer_step(
                {name: given[name] - decays[name] for name in start},
                {
                    name: self._settings(
                        key, np.abs(decays[name]).sum() / np.abs(start[name]).sum()
                    )
                    for key, name in self.model.names.items()
                },
            )
            return after

        yield take_step

    def _settings(self, key: backpropagation.Key, coupled_decay: float) -> dict[str, float]:
        config = self.config
        return {name: config.get(name) for name in OPTIMIZERS[config.optimizer][1]} | {
            "nesterov": config.optimizer == "nesterov",
            "coupled_decay": coupled_decay,
            "decoupled_decay": config.get("decay" if key[1] == "weight" else "decay_bias", key[:1]),
        }

    def _batch(self, inputs: Inputs, y: Targets) -> reference.Batch:
        x = self.model.to_rows(*inputs)
        return x, y[0].reshape(len(x), -1).astype(float)

    def _gradients(self, on_loss: float, on_penalties: float, x: Tensor, y: Tensor) -> Weights:
        """Return the gradients before any clipping, with a factor on each of their two parts."""
        config = replace(_scaled(self.config, on_loss, on_penalties), clipping=None)
        self._step(config, optimizer := _WatchedOptimizer(config), x, y)
        return self.model.by_name(optimizer.given)

    def _step(self, config: ReferenceConfig, optimizer: Optimizer, x: Tensor, y: Tensor) -> Weights:
        trainer = reference.Trainer(config, self.model.weights, [len(x)])
        trainer.optimizer = optimizer
        trainer.step(x, y)
        return self.model.by_name(trainer.weights)


class _WatchedOptimizer(Optimizer):
    """Keeps the gradients that it was last given."""

    def __init__(self, config: ReferenceConfig) -> None:
        super().__init__(config)
        self.given: backpropagation.Weights = {}

    def updated(self, key: backpropagation.Key, w: Tensor, g: Tensor) -> tuple[Tensor, Moments]:
        self.given[key] = g
        return super().updated(key, w, g)


def _scaled(config: ReferenceConfig, on_loss: float, on_penalties: float) -> ReferenceConfig:
    factor = on_penalties
    layers = tuple(
        replace(each, l1=each.l1 * factor, l2=each.l2 * factor, l2_bias=each.l2_bias * factor)
        for each in config.layers
    )
    return replace(config, layers=layers, loss_scale=config.loss_scale * on_loss)
