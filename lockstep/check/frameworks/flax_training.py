"""Taking and watching the training step of a Flax file.

A step is traced as a pure function, which also returns what its loss and its optimizer saw.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import jax
import numpy as np
import optax

from lockstep.check.frameworks.flax_keys import repeated_in_steps
from lockstep.check.frameworks.flax_model import FlaxModel, nonzero, to_array
from lockstep.check.frameworks.flax_training_watch import WatchedStep
from lockstep.check.frameworks.model import Inputs
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.places import defined_at
from lockstep.check.training.record import Output, Record, Targets
from lockstep.check.training.recorder import Recorder
from lockstep.check.training.trainer import DryRun, StopStep, Trainer
from lockstep.errors import BadInput


class FlaxTrainer(Trainer):
    has_known_loss = False  # It is a function, which may want any targets.

    def __init__(self, model: FlaxModel) -> None:
        self.model, self.stages, self.weights = model, model.stages, model.get_weights()
        self.optimizer_name, self.is_custom = self.stages.optimizer_name, self.stages.is_custom
        self.own_step = getattr(model.file.module, "step", None)
        self.doing = "step()" if self.own_step else "Training with loss_fn(outputs, y)"
        self._probe = jax.jit(self._gradients_with_outputs)

    def outputs(self, inputs: Inputs) -> list[Output]:
        graph = self.model.trace(inputs, training=True)
        return [
            Output(graph.values[value], graph.last_operation([value]) == "sigmoid")
            for value in graph.outputs
        ]

    def layers(self) -> dict[str, tuple[str, str | None]]:
        return {name: (self.model.names.layer_of(name), None) for name in self.weights}

    def dry_run(self, inputs: Inputs, y: Targets, outputs: list[Tensor] | None = None) -> DryRun:
        watch = WatchedStep(self.model, stops=True)
        run, batch = DryRun(watch.calls), (self.model.to_tensors(inputs), self.model.to_tensors(y))
        try:
            with self.model.file.running(self.doing):
                if outputs:
                    found, of_weights = self._probe(self.weights, self._start, *batch, outputs)
                    run.output_gradients = [None if g is None else to_array(g) for g in found]
                    run.weight_gradients, run.reached_backward = nonzero(of_weights), True
                else:
                    arguments = self.weights, self._start, *batch
                    jax.eval_shape(lambda *each: self._step(watch, *each), *arguments)
                    raise ValueError("it never passes gradients to the optimizer that it is given")
        except StopStep:
            run.reached_backward = True
            run.evaluating = [] if any(watch.modes.values()) else list(watch.modes)
        except BadInput as error:
            run.error = error
        return run

    @contextmanager
    def recording(
        self, recorder: Recorder
    ) -> Iterator[Callable[[Inputs, Targets, float], Weights]]:
        ahead, period = self.stages.ahead_of_formula(), self.stages.period
        recorder.record.step_place = defined_at(self.own_step) if self.own_step else None
        weights = jax.device_put(self.weights)
        trained = {name: weights[name] for name in self.stages.trained}
        states = [self._start, jax.jit(ahead.init)(trained)]
        means = {
            name: self.model.names.layer_of(name)
            for name in weights
            if name.rpartition(self.model.separator)[2] == "mean"
        }
        norms, changed, modes = set[str](), set[str](), dict[str, bool]()
        first_batches: list[Any] = []

        @jax.jit
        def step(weights: Weights, states: list[Any], x: Any, y: Any, gain: Any) -> Any:
            watch = WatchedStep(self.model, gain=gain)
            after, carried = self._step(watch, weights, states[0], x, y)
            norms.update(watch.updating_norms)
            modes.update(watch.modes)
            seen = {name: watch.gradients.get(name, 0 * weights[name]) for name in trained}
            seen, state_ahead = ahead.update(seen, states[1])
            return after, [carried, state_ahead], watch.loss, watch.gradients, seen

        def take_step(inputs: Inputs, y: Targets, gain: float) -> Weights:
            with self.model.file.running(self.doing):
                batch = self.model.to_tensors(inputs), self.model.to_tensors(y)
                first_batches.extend([batch] * (recorder.step < 2))
                after, states[:], loss, gradients, seen = step(weights, states, *batch, gain)
                settings = self.stages.settings(recorder.step // period)
            recorder.note_backward(float(loss), nonzero(gradients))
            recorder.note_settings(settings)
            if (recorder.step + 1) % period == 0:
                recorder.note_optimizer_step(nonzero(seen), settings)
            after = self.weights | {name: to_array(x) for name, x in after.items()}
            changed.update(name for name in means if (after[name] != self.weights[name]).any())
            return after

        yield take_step
        if self.own_step:
            stale = (layer for name, layer in means.items() if name not in changed)
            recorder.record.stale_norms = [layer for layer in stale if layer in norms]
            if modes.get("Dropout") and first_batches[1:]:
                self._check_keys(first_batches, recorder.record)

    def _check_keys(self, batches: list[Any], record: Record) -> None:
        model = self.model

        def step(carried: Any, batch: Any) -> Any:
            x, y = model.pack(batch[0]), _packed(batch[1])
            weights = jax.device_put(self.weights)
            return model.run_step(weights, model.tx, carried, model.loss_fn, x, y)[1]

        try:
            with model.file.running("With real dropout, step()"):
                record.repeated_masks = repeated_in_steps(model, step, self._start, batches)
        except BadInput as error:
            record.masks_error = str(error)

    @cached_property
    def _start(self) -> Any:
        """The state that the first step starts from, even if the file has trained already."""
        model = self.model
        if self.own_step:
            return jax.jit(lambda: model.start_training(model.tx))()
        return jax.jit(model.tx.init)(model.parameters)

    def _step(
        self, watch: WatchedStep, weights: Weights, carried: Any, x: list[Any], y: list[Any]
    ) -> tuple[Weights, Any]:
        """Return the weights after a step, and the state that the next one starts from."""
        model, tx, targets = self.model, watch.optimizer(), _packed(y)
        with ExitStack() as stack:
            stack.enter_context(watch.active())
            if self.own_step:
                stack.enter_context(jax.disable_jit())  # which would hide its values from the watch
                loss_fn = model.loss_fn and watch.noting_loss(model.loss_fn)
                after, carried = model.run_step(
                    weights, tx, carried, loss_fn, model.pack(x), targets
                )
                return model.names.read(after), carried

            def mean_loss(parameters: Any) -> Any:
                outputs, _ = model.call(weights | model.names.read(parameters), x, True)
                loss = watch.noting_loss(model.loss_fn)(outputs, targets).mean()
                if watch.stops:
                    raise StopStep
                return loss

            parameters = model.names.write(model.parameters, weights)
            watch.loss, gradients = jax.value_and_grad(mean_loss)(parameters)
            updates, carried = tx.update(gradients, carried, parameters)
            return model.names.read(optax.apply_updates(parameters, updates)), carried

    def _gradients_with_outputs(
        self, weights: Weights, carried: Any, x: Any, y: Any, outputs: list[np.ndarray]
    ) -> tuple[list[Any], Weights]:
        watch = WatchedStep(self.model, outputs=outputs)
        self._step(watch, weights, carried, x, y)
        return watch.output_gradients, watch.gradients


def _packed(targets: list[Any]) -> Any:
    return tuple(targets) if targets[1:] else targets[0]
