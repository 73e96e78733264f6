"""A Flax model behind the interface that checks use: all that Linen and NNX have in common."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization

from lockstep.check.frameworks.flax_keys import repeated_in_model
from lockstep.check.frameworks.flax_modes import mode_arguments
from lockstep.check.frameworks.flax_noise import Call, Repeatable
from lockstep.check.frameworks.flax_variables import VariableNames
from lockstep.check.frameworks.model import (
    SEQUENCE_LENGTHS,
    Inputs,
    InputSpec,
    Masks,
    Model,
    OutputGradients,
    UnfilledArgument,
    flatten,
    image_sizes,
)
from lockstep.check.frameworks.optax_stages import Stages
from lockstep.check.graph.graph import Graph
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.user_file import UserFile


class FlaxModel(Model):
    """The model is run as a pure function of its weights, and compiled once for each mode."""

    framework = "flax"
    separator: str  # between the parts of a name
    tree: Any  # all variables, with their present values
    parameters: Any  # the tree that the optimizer gets
    seed: Any = None  # If it is set, all the random keys that the model is given depend on it.

    def __init__(self, file: UserFile, tx: Any, loss_fn: Any) -> None:
        self.file, self.tx, self.loss_fn = file, tx, loss_fn
        self.eps: dict[str, float] = {}  # by the name of the norm, where a check has changed it
        self._unset_flags: list[str] = []
        self._compiled = jax.jit(self._forward, static_argnums=(3, 4))
        jax.clear_caches()  # What the file has compiled would still draw its own dropout masks.

    @abstractmethod
    def apply(self, weights: Weights, training: bool, use: Callable[[Any], Any]) -> tuple[Any, Any]:
        """Return what `use` gives for the module with these weights, and the variables after it."""

    @abstractmethod
    def intercepting(self, intercept: Callable[[Call], Any]) -> AbstractContextManager[Any]:
        """Leave every call of a module to a function."""

    @abstractmethod
    def variables_of(self, module: Any) -> Mapping[str, Any]:
        """Return the arrays of a module that is running, as nested dicts."""

    @abstractmethod
    def parameter_names(self) -> Iterable[str]:
        """Return the variables that are parameters, whether or not the optimizer gets them."""

    @abstractmethod
    def start_training(self, tx: Any) -> Any:
        """Return what the file's step() carries from one step to the next, beside the weights."""

    @abstractmethod
    def run_step(self, weights: Weights, tx: Any, carried: Any, *arguments: Any) -> tuple[Any, Any]:
        """Call the file's step(). Return the variables after it, and what it carries on."""

    def random_arguments(self, names: Iterable[str]) -> dict[str, Any]:
        """Return a value for each of these arguments that is a source of random numbers."""
        keys = [name for name in names if name.endswith(("rng", "rng_key")) or name == "key"]
        return dict.fromkeys(keys, self.seeded(jax.random.key(0))) if keys else {}

    def seeded(self, key: Any) -> Any:
        return key if self.seed is None else jax.random.fold_in(key, self.seed)

    @cached_property
    def names(self) -> VariableNames:
        return VariableNames(self.tree, self.separator)

    @cached_property
    def stages(self) -> Stages:
        with self.file.running("Reading its optimizer"):
            return Stages(self.tx, self.parameters, self.names.of(self.parameters))

    @property
    def can_train(self) -> bool:
        has_loss = self.loss_fn is not None or hasattr(self.file.module, "step")
        return has_loss and self.tx is not None

    def to_tensors(self, arrays: Inputs) -> list[Tensor]:
        """Convert to JAX's default dtypes, which have 32 bits unless the file asks for 64."""
        kinds: dict[str, type] = {"f": float, "b": bool}
        return [x.astype(jnp.result_type(kinds.get(x.dtype.kind, int))) for x in arrays]

    def call(self, weights: Weights, tensors: list[Any], training: bool) -> tuple[Any, Any]:
        """Call the model in one of its modes. For predictions, the file's predict() has the say."""
        if not training and hasattr(self.file.module, "predict"):
            x = self.pack(tensors)
            return self.apply(weights, True, lambda module: self.file.module.predict(module, x))
        return self.apply(weights, training, partial(self.call_module, tensors, training))

    def call_module(self, tensors: list[Any], training: bool, module: Any) -> Any:
        """Pass the inputs, and also the mode and a random key if `__call__` takes them."""
        parameters = inspect.signature(module.__call__).parameters
        options = self.random_arguments(list(parameters)[len(tensors) :])
        options |= mode_arguments(parameters, training)
        self._note_unfilled(
            [each for name, each in parameters.items() if name not in options], tensors
        )
        named = [name for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY]
        if len(named) == len(parameters) and not self.input_names:
            names = (name for name in named if name not in options)
            return module(**dict(zip(names, tensors, strict=False)), **options)
        signature = inspect.signature(partial(module.__call__, **options))
        return self.call_with_inputs(partial(module, **options), signature, tensors)

    def _note_unfilled(self, parameters: list[inspect.Parameter], tensors: list[Any]) -> None:
        """Look at the arguments that are left when the inputs have taken theirs."""
        others = [each for each in parameters if each.name not in (self.input_names or ())]
        if len(others) == len(parameters):
            others = others[len(tensors) :]
        self._unset_flags = [each.name for each in others if isinstance(each.default, bool)]
        for each in others:
            if each.default is each.empty and each.kind not in (
                each.VAR_POSITIONAL,
                each.VAR_KEYWORD,
            ):
                raise UnfilledArgument(
                    f"Its __call__ requires `{each.name}`, and there is no value for it. If it "
                    "sets the mode, rename it to `train` or `deterministic`, or make training its "
                    "default and define predict(module, x). If it is an input, return it from "
                    "inputs(rng) or adapt(*inputs)."
                )

    def unset_flags(self) -> list[str]:
        return [] if hasattr(self.file.module, "predict") else self._unset_flags

    def repeated_masks(self, inputs: Inputs) -> list[str | None]:
        if self.can_train and hasattr(self.file.module, "step"):
            return []  # The step hands out the keys, so they are checked in training.
        with self.file.running("With real dropout, its forward pass"):
            return repeated_in_model(self, self.to_tensors(inputs))

    def _forward(
        self, weights: Weights, tensors: list[Any], masks: Masks, training: bool, stops: bool
    ) -> tuple[list[Any], Weights]:
        with ExitStack() as stack:
            stack.enter_context(Repeatable(self, masks).active())
            if masks or not stops:  # Each pass through a loop needs its own mask, as in a trace.
                stack.enter_context(jax.disable_jit())
            if not stops:
                stack.enter_context(patch.object(jax.lax, "stop_gradient", lambda x: x))
            returned, variables = self.call(weights, tensors, training)
        return list(flatten(returned, is_array)), self.names.read(variables) if training else {}

    def input_specs(self) -> list[InputSpec] | None:
        return None

    def guess_input_specs(self) -> list[list[InputSpec]]:
        """The order of the layers is not known, so the kernels with the fewest inputs go first."""
        weights = self.get_weights()
        kernels = [x.shape for name, x in weights.items() if name.endswith("kernel") and x.ndim > 1]
        guesses: list[InputSpec] = [
            ((n,), "int64") for n in SEQUENCE_LENGTHS * self.has_embedding()
        ]
        for *window, inputs, _ in sorted(kernels, key=lambda shape: (-len(shape), shape[-2])):
            sizes = image_sizes(len(window)) if window else (0,)
            guesses += [((*[size] * len(window), inputs), "float32") for size in sizes]
        return [[guess] for guess in dict.fromkeys(guesses)]

    def get_weights(self) -> Weights:
        return {name: to_array(x) for name, x in self.names.read(self.tree).items()}

    def set_weights(self, weights: Weights) -> None:
        self.tree = self.names.write(self.tree, weights)

    def trainable(self) -> dict[str, bool]:
        names = self.parameter_names()
        return {name: self.tx is None or name in self.stages.trained for name in names}

    def predict(self, inputs: Inputs) -> list[Tensor]:
        with self.file.running("Predicting"):
            weights = self.names.read(self.tree)
            outputs, _ = self._compiled(weights, self.to_tensors(inputs), {}, False, True)
            return [to_array(each) for each in outputs]

    def trace(self, inputs: Inputs, training: bool) -> Graph:
        from lockstep.check.frameworks.flax_trace import trace

        return trace(self, inputs, training)

    def has_embedding(self) -> bool:
        return any(name.endswith("embedding") for name in self.names.parts)

    def statistics_after(self, inputs: Inputs) -> Weights:
        weights = self.get_weights()
        with self.file.running("Its forward pass"):
            _, after = self._compiled(weights, self.to_tensors(inputs), {}, True, True)
            return weights | {name: to_array(x) for name, x in after.items()}

    def gradients(
        self, inputs: Inputs, output_gradients: OutputGradients, masks: Masks, through_stops: bool
    ) -> Weights:
        weights, tensors = self.get_weights(), self.to_tensors(inputs)

        def forward(trained: Weights) -> tuple[list[Any], list[Any]]:
            outputs, _ = self._compiled(weights | trained, tensors, masks, True, not through_stops)
            return [each.astype(float) for each in outputs], outputs

        with self.file.running("Backpropagation"):
            trained = {name: weights[name] for name, flag in self.trainable().items() if flag}
            floats, backward, outputs = jax.vjp(forward, trained, has_aux=True)
            mixes = output_gradients([to_array(each) for each in outputs])
            [found] = backward([mix.astype(y.dtype) for mix, y in zip(mixes, floats, strict=True)])
            return nonzero(found)

    def set_eps(self, variable: str, eps: float) -> None:
        self.eps[self.names.layer_of(variable)] = eps
        jax.clear_caches()

    def save_weights(self, path: Path) -> None:
        path.write_bytes(serialization.to_bytes(self.tree))

    def load_weights(self, path: Path) -> None:
        self.set_weights(self.names.read(serialization.msgpack_restore(path.read_bytes())))


def is_array(x: Any) -> bool:
    return isinstance(x, jax.Array)


def to_array(x: Any) -> Tensor:
    """Return a copy. NumPy itself has no bfloat16."""
    return np.array(x, np.float32 if x.dtype == jnp.bfloat16 else None)


def nonzero(gradients: Mapping[str, Any]) -> Weights:
    """JAX gives zeros for a variable that no gradient reaches, where the others give nothing."""
    return {name: array for name, x in gradients.items() if (array := to_array(x)).any()}
