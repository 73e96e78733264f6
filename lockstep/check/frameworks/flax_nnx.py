"""An NNX module, as its graph in each mode and its state."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
from flax import nnx, serialization

from lockstep.check.frameworks.build import CREATED_AT
from lockstep.check.frameworks.flax_model import FlaxModel
from lockstep.check.frameworks.flax_noise import Call, scope_of
from lockstep.check.graph.views import Weights
from lockstep.check.process.user_file import UserFile


class NnxModel(FlaxModel):
    separator = "."

    def __init__(self, file: UserFile, module: nnx.Module, optimizer: Any, loss_fn: Any) -> None:
        """`optimizer` is an nnx.Optimizer, or a bare transformation of all parameters."""
        super().__init__(file, getattr(optimizer, "tx", optimizer), loss_fn)
        self.wrt = getattr(optimizer, "wrt", nnx.Param)
        self.scopes, self.classes = {}, set[type]()
        own = nnx.clone(module)
        for (path, original), (_, copy) in zip(*map(nnx.iter_modules, (module, own)), strict=True):
            name = self.separator.join(map(str, path))
            copy.lockstep_name = name  # NNX's transforms copy a module, with its attributes.
            if callable(original):
                self.scopes[name] = scope_of(original, name, CREATED_AT.get(id(original)))
                self.classes.update(c for c in type(original).__mro__ if "__call__" in vars(c))
        own.eval()
        self.graphs = {False: nnx.graphdef(own)}
        own.train()
        self.graphs[True], self.tree = nnx.split(own)
        self.parameters = nnx.as_pure(nnx.state(own, self.wrt))

    def _module(self, weights: Weights, training: bool) -> Any:
        return nnx.merge(self.graphs[training], self.names.write(self.tree, weights))

    def apply(self, weights: Weights, training: bool, use: Callable[[Any], Any]) -> tuple[Any, Any]:
        module = self._module(weights, training)
        if self.seed is not None:
            counts = nnx.state(module, nnx.RngCount)  # as if it had drawn some keys already
            nnx.update(module, jax.tree.map(lambda n: n + self.seed.astype(n.dtype), counts))
        return use(module), nnx.state(module)

    def random_arguments(self, names: Iterable[str]) -> dict[str, Any]:
        rngs = {"rngs": nnx.Rngs(self.seeded(jax.random.key(0)))} if "rngs" in names else {}
        return super().random_arguments(names) | rngs

    @contextmanager
    def intercepting(self, intercept: Callable[[Call], Any]) -> Iterator[None]:
        def intercepted(method: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(method)
            def __call__(module: Any, *args: Any, **kwargs: Any) -> Any:
                name = getattr(module, "lockstep_name", "")
                scope = self.scopes.get(name) or scope_of(module, name)
                return intercept(Call(module, scope, method, partial(method, module), args, kwargs))

            return __call__

        with ExitStack() as stack:
            for owner in self.classes:
                method = intercepted(vars(owner)["__call__"])
                stack.enter_context(patch.object(owner, "__call__", method))
            yield

    def variables_of(self, module: Any) -> Mapping[str, Any]:
        return nnx.to_pure_dict(nnx.state(module))

    def parameter_names(self) -> Iterable[str]:
        return self.names.read(nnx.filter_state(self.tree, nnx.Any(nnx.Param, self.wrt)))

    def start_training(self, tx: Any) -> Any:
        module = self._module({}, True)
        return nnx.state(nnx.Optimizer(module, tx, wrt=self.wrt)), nnx.state(module, nnx.RngState)

    def run_step(self, weights: Weights, tx: Any, carried: Any, *arguments: Any) -> tuple[Any, Any]:
        module = self._module(weights, True)
        optimizer = nnx.Optimizer(module, tx, wrt=self.wrt)
        nnx.update(optimizer, carried[0])
        nnx.update(module, carried[1])
        self.file.module.step(module, optimizer, *arguments)
        return nnx.state(module), (nnx.state(optimizer), nnx.state(module, nnx.RngState))

    def save_weights(self, path: Path) -> None:
        """The state of the random generators is left out."""
        state = nnx.filter_state(self.tree, nnx.Not(nnx.RngState))
        path.write_bytes(serialization.to_bytes(jax.device_get(nnx.to_pure_dict(state))))
