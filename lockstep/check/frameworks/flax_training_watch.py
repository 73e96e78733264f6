"""Looking into a Flax training step while JAX traces it: its outputs, loss and gradients."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import optax

from lockstep.check.frameworks.flax_model import FlaxModel, is_array
from lockstep.check.frameworks.flax_noise import Call, Repeatable
from lockstep.check.frameworks.model import flatten
from lockstep.check.graph.views import Weights
from lockstep.check.process.places import current_place
from lockstep.check.training.trainer import LossCall, StopStep

LOSSES = dict(inspect.getmembers(optax.losses, callable))


class WatchedStep(Repeatable):
    def __init__(
        self, model: FlaxModel, gain: Any = 1.0, outputs: Sequence[Any] = (), stops: bool = False
    ) -> None:
        """`outputs` take the place of the model's own. With `stops`, no update is made."""
        super().__init__(model)
        self.gain, self.outputs, self.stops = gain, outputs, stops
        self.calls: list[LossCall] = []
        self.loss: Any = jnp.nan
        self.gradients: Weights = {}
        self.output_gradients: list[Any] = [None] * len(outputs)
        self.modes: dict[str, bool] = {}  # whether any layer of each kind ran in training mode
        self.updating_norms: set[str] = set()  # those that compute new running statistics
        self._trained_layers = set(map(model.names.layer_of, model.stages.trained))
        self._depth = 0

    @contextmanager
    def active(self) -> Iterator[None]:
        with super().active(), ExitStack() as stack:
            for owner in (optax, optax.losses):
                for name in LOSSES.keys() & vars(owner):
                    stack.enter_context(patch.object(owner, name, self._noting(name)))
            yield

    def optimizer(self) -> Any:
        """Return the file's transformation, such that it gets the gradients times the gain."""

        def update(gradients: Any, state: Any, params: Any = None, **others: Any) -> Any:
            if self.stops:
                raise StopStep
            gradients = jax.tree.map(lambda each: each * self.gain, gradients)
            self.gradients = self.model.names.read(gradients)
            return self.model.tx.update(gradients, state, params, **others)

        return optax.GradientTransformationExtraArgs(self.model.tx.init, update)

    def noting_loss(self, loss_fn: Callable[..., Any]) -> Callable[..., Any]:
        """Also note if a loss seems to compare a column with a row, so that both are tried."""
        loss_fn = next((self._noting(n) for n, each in LOSSES.items() if each is loss_fn), loss_fn)

        def noted(*args: Any, **kwargs: Any) -> Any:
            if self.stops and any(x.shape[1:] == (1,) for x in flatten(args, is_array)):
                try:
                    with jax.numpy_rank_promotion("raise"):
                        return loss_fn(*args, **kwargs)
                except ValueError:
                    self.calls.append(LossCall("", 0, 0, broadcasts=True))
            return loss_fn(*args, **kwargs)

        return noted

    def _noting(self, name: str) -> Callable[..., Any]:
        @wraps(LOSSES[name])
        def loss(*args: Any, **kwargs: Any) -> Any:
            shape = jnp.shape(output := [*args, *kwargs.values()][0])
            classes = shape[-1] if shape else 0
            self.calls.append(LossCall(name, jnp.size(output), classes, place=current_place()))
            return LOSSES[name](*args, **kwargs)

        return loss

    def drop(self, x: Any, **settings: Any) -> Any:
        self._note_mode("Dropout", settings["is_active"])
        return x

    def _note_mode(self, kind: str, is_training: bool) -> None:
        self.modes[kind] = self.modes.get(kind, False) or is_training

    def run(self, call: Call) -> Any:
        if call.layer == "BatchNorm":
            is_training = not call.option("use_running_average")
            if call.scope.name in self._trained_layers:
                self._note_mode("BatchNorm", is_training)
            if is_training and call.module.momentum != 1:
                self.updating_norms.add(call.scope.name)
        self._depth += 1
        returned = call.run()
        self._depth -= 1
        own = list(flatten(returned, is_array))
        if self._depth or [x.shape for x in own] != [x.shape for x in self.outputs]:
            return returned
        variables = self.model.variables_of(call.module)
        given = {id(x): self._stand_in(at, x.dtype, variables) for at, x in enumerate(own)}
        return jax.tree.map(lambda x: given.get(id(x), x), returned)

    def _stand_in(self, at: int, dtype: Any, variables: Any) -> Any:
        """Return a given output. It seems to depend on the variables, so it gets a gradient."""

        @jax.custom_vjp
        def replaced(variables: Any, given: Any) -> Any:
            return given

        def backward(_: None, gradient: Any) -> tuple[None, None]:
            self.output_gradients[at] = gradient
            return None, None

        replaced.defvjp(lambda variables, given: (given, None), backward)
        return replaced(variables, self.outputs[at].astype(dtype))
