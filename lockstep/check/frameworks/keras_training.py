"""Taking and watching the `train_step` of a compiled Keras model."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf

from lockstep.check.frameworks.build import CREATED_AT
from lockstep.check.frameworks.keras_model import KerasModel
from lockstep.check.frameworks.keras_noise import all_layers, repeatable, replaced
from lockstep.check.frameworks.keras_training_watch import (
    call_back,
    call_with_outputs,
    is_sigmoid,
    mask_of,
    noting_modes,
    read_settings,
    squares_repeats_apart,
    start_afresh,
)
from lockstep.check.frameworks.model import Inputs
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.places import defined_at
from lockstep.check.training.record import Output, Targets
from lockstep.check.training.recorder import Recorder
from lockstep.check.training.rule import KNOWN_OPTIMIZERS
from lockstep.check.training.trainer import DryRun, LossCall, StopStep, Trainer, replace_tensors
from lockstep.errors import BadInput

TAPE_GRADIENT = tf.GradientTape.gradient
CALL_LOSS = keras.losses.Loss.__call__


class KerasTrainer(Trainer):
    def __init__(self, model: KerasModel) -> None:
        self.model, self.network, self.optimizer = model, model.model, model.model.optimizer
        self.variables = model.variables
        self.names = {id(each): name for name, each in self.variables.items()}
        self.names |= {id(each.value): name for name, each in self.variables.items()}
        classes = {
            name: getattr(keras.optimizers, name.replace("NA", "Na")) for name in KNOWN_OPTIMIZERS
        }
        own_class = type(self.optimizer)
        known = (name for name, each in classes.items() if issubclass(own_class, each))
        self.optimizer_name = next(known, own_class.__name__)
        self.is_custom = (
            not own_class.__module__.startswith("keras.")
            or bool(self.optimizer.use_ema and self.optimizer.ema_overwrite_frequency)
            or any(each.constraint for each in self.variables.values())
        )
        self.has_own_step = type(self.network).train_step is not keras.Model.train_step
        self.has_documented_batch = False  # Its own loss may want targets of any shape.
        self._structure: Any = None

    def outputs(self, inputs: Inputs) -> list[Output]:
        with (
            self.model.file.running("Training"),
            self.model.keeping_buffers(),
            repeatable(self.network),
        ):
            found = self.model.forward(self.model.to_tensors(inputs), training=True)
        return [Output(each.numpy(), is_sigmoid(each), masks=mask_of(each)) for each in found]

    def layers(self) -> dict[str, tuple[str, str | None]]:
        """The parts of a built-in layer, such as attention's, go by that layer's name."""
        found: dict[int, tuple[str, str | None]] = {}
        for layer in all_layers(self.network):  # Each comes before its own parts.
            is_built_in = type(layer).__module__.startswith("keras.src.layers")
            parts = {id(each) for part in all_layers(layer)[1:] for each in part.weights}
            for variable in layer.weights:
                if is_built_in or id(variable) not in parts:
                    found.setdefault(id(variable), (layer.name, CREATED_AT.get(id(layer))))
        return {name: found[id(each)] for name, each in self.variables.items()}

    def dry_run(self, inputs: Inputs, y: Targets, outputs: list[Tensor] | None = None) -> DryRun:
        run = DryRun()
        leaves = [tf.Variable(each, dtype=self.network.compute_dtype) for each in outputs or []]
        modes: dict[str, bool] = {}

        def stop(tape: Any, loss: Any, *_: Any, **__: Any) -> None:
            run.reached_backward = True
            if leaves:
                weights = self.network.trainable_weights
                found = TAPE_GRADIENT(tape, loss, [leaves, weights])
                run.output_gradients = [None if g is None else g.numpy() for g in found[0]]
                named = self._by_name(weights, found[1])
                run.weight_gradients = {name: each.numpy() for name, each in named.items()}
            raise StopStep

        def call_loss(loss: Any, y_true: Any, y_pred: Any, *args: Any, **kwargs: Any) -> Any:
            if tf.is_tensor(y_pred) and y_pred.ndim:
                names = " ".join([loss.name, *(base.__name__ for base in type(loss).__mro__)])
                classes = y_pred.shape[getattr(loss, "axis", None) or -1]
                size, ignored = y_pred.shape.num_elements(), getattr(loss, "ignore_class", None)
                run.calls.append(LossCall(names, size, classes, ignored_label=ignored))
            return CALL_LOSS(loss, y_true, y_pred, *args, **kwargs)

        try:
            with ExitStack() as stack:
                stack.enter_context(self.model.file.running("train_step()"))
                stack.enter_context(self.model.keeping_buffers())
                batch = self._batch(inputs, y)
                stack.enter_context(noting_modes(self.network, modes))
                stack.enter_context(patch.object(tf.GradientTape, "gradient", stop))
                stack.enter_context(patch.object(keras.losses.Loss, "__call__", call_loss))
                if leaves:
                    call = partial(call_with_outputs, self.network.call, leaves)
                    stack.enter_context(replaced(self.network, "call", call))
                self.network.train_step(batch)
        except StopStep:
            run.evaluating = [] if any(modes.values()) else list(modes)
        except BadInput as error:
            run.error = error
        return run

    @contextmanager
    def recording(
        self, recorder: Recorder
    ) -> Iterator[Callable[[Inputs, Targets, float], Weights]]:
        """The step is compiled, and its graph calls back into the recorder."""
        start_afresh(self.optimizer, self.network.trainable_weights)
        start, settings = self.model.get_weights(), read_settings(self.optimizer, self.variables)
        shared = {name: tf.constant(values) for name, values in start.items()}
        sampled = {sample.variable for sample in recorder.samples}
        update = self.optimizer._backend_update_step
        if self.has_own_step:
            recorder.record.step_place = defined_at(type(self.network).train_step)

        def note_step(rate: float, gradients: Weights) -> None:
            with_rate = {name: settings[name] | {"lr": rate} for name in gradients}
            recorder.note_optimizer_step(gradients, with_rate)

        def watched_update(gradients: Any, variables: Any, rate: Any) -> None:
            call_back(note_step, rate, self._by_name(variables, gradients))
            update(gradients, variables, rate)

        def step(batch: Any, gain: Any) -> dict[str, Any]:
            def gradient(tape: Any, loss: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
                found = TAPE_GRADIENT(tape, loss, sources, *args, **kwargs)
                if not any(id(each) in self.names for each in tf.nest.flatten(sources)):
                    return found
                found = tf.nest.map_structure(partial(_scaled, gain), found)
                named = self._by_name(tf.nest.flatten(sources), tf.nest.flatten(found))
                call_back(recorder.note_backward, tf.reduce_sum(loss), named)
                return found

            with patch.object(tf.GradientTape, "gradient", gradient), repeatable(self.network):
                self.network.train_step(batch)
            after = {name: tf.identity(self.variables[name].value) for name in sampled}
            for name, variable in self.variables.items():
                variable.value.assign(shared[name])
            return after

        run = step if self.network.run_eagerly else tf.function(step, autograph=self.has_own_step)
        batches: dict[int, Any] = {}

        def take_step(inputs: Inputs, y: Targets, gain: float) -> Weights:
            with self.model.file.running("train_step()"):
                if id(y) not in batches:
                    batches[id(y)] = self._batch(inputs, y)
                after = run(batches[id(y)], np.array(gain))
            return {name: each.numpy() for name, each in after.items()}

        with (
            replaced(self.optimizer, "_backend_update_step", watched_update),
            self._with_dense_gradients(recorder.record.sparse),
        ):
            yield take_step

    def _with_dense_gradients(self, sparse: set[str]) -> AbstractContextManager[None]:
        """Add up the rows of sparse gradients, and note where Keras would square repeated ones."""
        apply, is_affected = self.optimizer._backend_apply_gradients, squares_repeats_apart()

        def note_repeats(name: str, count: float, _: Weights) -> None:
            if count:
                sparse.add(name)

        def apply_dense(gradients: Any, variables: Any) -> None:
            for variable, gradient in zip(variables, gradients, strict=True):
                if is_affected and isinstance(gradient, tf.IndexedSlices):
                    repeats = tf.size(gradient.indices) - tf.size(tf.unique(gradient.indices).y)
                    call_back(partial(note_repeats, self.names.get(id(variable), "")), repeats, {})
            apply([tf.convert_to_tensor(each) for each in gradients], variables)

        return replaced(self.optimizer, "_backend_apply_gradients", apply_dense)

    def _batch(self, inputs: Inputs, y: Targets) -> tuple[Any, Any]:
        """Return (x, y), with the targets nested as the outputs are."""
        x, targets = self.model.pack(self.model.to_tensors(inputs)), self.model.to_tensors(y)
        if len(targets) == 1 and not isinstance(self.network.loss, dict):
            return x, targets[0]
        if self._structure is None:
            self._structure = self.network(x)
        return x, replace_tensors(self._structure, tf.is_tensor, lambda _: targets.pop(0))

    def _by_name(self, variables: Any, gradients: Any) -> dict[str, Any]:
        return {
            self.names[id(variable)]: tf.convert_to_tensor(gradient)
            for variable, gradient in zip(variables, gradients, strict=True)
            if gradient is not None and id(variable) in self.names
        }


def _scaled(gain: Any, gradient: Any) -> Any:
    return None if gradient is None else tf.scalar_mul(tf.cast(gain, gradient.dtype), gradient)
