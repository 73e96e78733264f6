"""A Linen module with its variables."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import jax
from flax import linen
from flax.core import DenyList, unfreeze
from flax.training.train_state import TrainState

from lockstep.check.frameworks.flax_model import FlaxModel
from lockstep.check.frameworks.flax_modes import value_in_training
from lockstep.check.frameworks.flax_noise import Call, scope_of
from lockstep.check.frameworks.model import Inputs, InputSpec
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.user_file import UserFile


class StateWithStatistics(TrainState):
    batch_stats: Any = None


class LinenModel(FlaxModel):
    """Without given variables, the module is initialised on the first batch that it takes."""

    separator = "/"

    def __init__(
        self,
        file: UserFile,
        module: linen.Module,
        variables: Any,
        tx: Any,
        loss_fn: Any,
        state: TrainState | None = None,
    ) -> None:
        super().__init__(file, tx, loss_fn)
        self.module, self.state, self.tree = module, state, None
        if variables is not None:
            self._hold(variables if "params" in variables else {"params": variables})

    def _hold(self, variables: Any) -> None:
        self.tree = jax.device_get(unfreeze(linen.unbox(dict(variables))))
        given = self.state.params if self.state else variables.get("params", {})
        self.parameters = linen.unbox(given)

    def predict(self, inputs: Inputs) -> list[Tensor]:
        if self.tree is None:

            def initialise(tensors: list[Any]) -> Any:
                use = partial(self.call_module, tensors, True)
                return _in_mode(self.module, True).init(_keys(), method=use)

            with self.file.running("init()"):
                self._hold(jax.jit(initialise)(self.to_tensors(inputs)))
        return super().predict(inputs)

    def guess_input_specs(self) -> list[list[InputSpec]]:
        return [] if self.tree is None else super().guess_input_specs()

    def apply(self, weights: Weights, training: bool, use: Callable[[Any], Any]) -> tuple[Any, Any]:
        module, variables = _in_mode(self.module, training), self.names.write(self.tree, weights)
        keys = jax.tree.map(self.seeded, _keys())
        return module.apply(variables, rngs=keys, method=use, mutable=DenyList("params"))

    def intercepting(self, intercept: Callable[[Call], Any]) -> AbstractContextManager[Any]:
        def interceptor(proceed: Any, args: Any, kwargs: Any, context: Any) -> Any:
            module = context.module
            if context.method_name != "__call__" or module.scope is None:
                return proceed(*args, **kwargs)
            scope = scope_of(module, self.separator.join(module.path))
            return intercept(Call(module, scope, context.orig_method.func, proceed, args, kwargs))

        return linen.intercept_methods(interceptor)

    def variables_of(self, module: Any) -> Mapping[str, Any]:
        variables = linen.unbox(module.variables)
        return {**variables.get("params", {}), **variables.get("batch_stats", {})}

    def parameter_names(self) -> Iterable[str]:
        return self.names.read(self.tree.get("params", {}))

    def start_training(self, tx: Any) -> Any:
        """A state's other arrays are carried on too, since one may be a random key."""
        others = {
            name: value
            for name, value in (vars(self.state) if self.state else {}).items()
            if isinstance(value, jax.Array)
        }
        return others | {"step": 0, "opt_state": tx.init(self.parameters)}

    def run_step(self, weights: Weights, tx: Any, carried: Any, *arguments: Any) -> tuple[Any, Any]:
        apply = _in_mode(self.module, True).apply
        start = StateWithStatistics(0, apply, self.parameters, tx, (), self.tree.get("batch_stats"))
        state: Any = self.state or start
        if statistics := getattr(state, "batch_stats", None):
            state = state.replace(batch_stats=self.names.write(statistics, weights))
        state = state.replace(params=self.names.write(self.parameters, weights), tx=tx, **carried)
        returned = self.file.module.step(state, *arguments)
        state = returned[0] if isinstance(returned, tuple) and returned else returned
        if not isinstance(state, TrainState):
            raise TypeError("for Linen, step(state, loss_fn, x, y) should return the new state")
        variables = state.params, getattr(state, "batch_stats", None)
        return variables, {name: getattr(state, name) for name in carried}


def _keys() -> dict[str, Any]:
    """Linen takes the keys of any other stream from "params". This kind is quick to compile."""
    return {"params": jax.random.key(0, impl="rbg")}


def _in_mode(owner: Any, training: bool) -> Any:
    """Set the mode where it is a field: of the module, or of a config that the module holds."""
    changes, arguments = {}, inspect.signature(owner.__call__).parameters if callable(owner) else ()
    for field in (f for f in dataclasses.fields(owner) if f.init and f.name not in arguments):
        value, in_training = getattr(owner, field.name), value_in_training(field.name)
        if in_training is not None and isinstance(value, bool | None):
            changes[field.name] = in_training == training
        elif dataclasses.is_dataclass(value) and not isinstance(value, type | linen.Module):
            changes[field.name] = _in_mode(value, training)
    return dataclasses.replace(owner, **changes) if changes else owner
