"""Seeing each call of a Flax module, and taking the randomness out of a forward pass."""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from unittest.mock import patch

import jax
import jax.numpy as jnp
from flax.linen import attention as linen_attention
from flax.nnx.nn import attention as nnx_attention

from lockstep.check.frameworks.model import CONSTANT_NOISE, Masks
from lockstep.check.graph.recorder import Scope

if TYPE_CHECKING:
    from lockstep.check.frameworks.flax_model import FlaxModel


class Call(NamedTuple):
    """A call of a module's `__call__`, in Linen or in NNX."""

    module: Any
    scope: Scope
    method: Callable[..., Any]
    proceed: Callable[..., Any]  # It runs the method, with the module filled in.
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def layer(self) -> str:
        return built_in_name(self.method)

    @property
    def arguments(self) -> dict[str, Any]:
        bound = inspect.signature(self.method).bind(self.module, *self.args, **self.kwargs)
        return dict(list(bound.arguments.items())[1:])

    @property
    def input(self) -> Any:
        return next(iter(self.arguments.values()))

    def option(self, name: str) -> Any:
        """Return a setting that Flax takes either in the call or in the constructor."""
        given = self.arguments.get(name)
        return getattr(self.module, name, None) if given is None else given

    def run(self) -> Any:
        return self.proceed(*self.args, **self.kwargs)


def built_in_name(method: Callable[..., Any]) -> str:
    """Return the name of the class that defines a method, if that is one of Flax's own."""
    method = inspect.unwrap(method)
    is_built_in = method.__module__.startswith("flax.")
    return method.__qualname__.partition(".")[0].lstrip("_") if is_built_in else ""


def scope_of(module: Any, name: str, created_at: str | None = None) -> Scope:
    is_layer = built_in_name(type(module).__call__) not in ("", "Sequential")
    return Scope(name, created_at, is_layer, is_layer, type(module).__name__)


def _spans_devices(axis_name: str | None) -> bool:
    """Return whether an axis is left for pmap to define. Here there is only one device."""
    try:
        return axis_name is not None and not jax.lax.axis_size(axis_name)
    except NameError:
        return True


class Repeatable:
    """While this is active, normal noise is a constant, and dropout applies only given masks."""

    def __init__(self, model: "FlaxModel", masks: Masks | None = None) -> None:
        self.model, self.masks = model, masks or {}
        self.dropout_calls = 0
        self.randomness = Counter[str]()  # as in a Graph

    @contextmanager
    def active(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self.model.intercepting(self.intercept))
            stack.enter_context(patch.object(jax.random, "normal", self._noise))
            for owner in (linen_attention, nnx_attention):
                weights = partial(self.attention_weights, owner.dot_product_attention_weights)
                stack.enter_context(patch.object(owner, "dot_product_attention_weights", weights))
            yield

    def intercept(self, call: Call) -> Any:
        module = call.module
        if call.layer == "Dropout" and (is_off := call.option("deterministic")) is not None:
            shared_axes = {axis % call.input.ndim for axis in module.broadcast_dims}
            variant = "examples" if 0 in shared_axes else "channels" if shared_axes else "elements"
            return self._dropout(call.input, module.rate, not is_off, variant)
        changes: dict[str, Any] = {}
        if call.scope.name in self.model.eps:
            changes["epsilon"] = self.model.eps[call.scope.name]
        if call.layer.endswith("Norm") and _spans_devices(getattr(module, "axis_name", None)):
            changes["axis_name"] = None
        with patch.dict(vars(module), changes) if changes else nullcontext():
            return self.run(call)

    def run(self, call: Call) -> Any:
        return call.run()

    def drop(self, x: Any, **settings: Any) -> Any:
        mask = self.masks.get(settings["call"])
        return x if mask is None else x * jnp.asarray(mask, x.dtype)

    def _dropout(self, x: Any, rate: float, is_active: bool, variant: str) -> Any:
        if not rate:
            return x
        number, self.dropout_calls = self.dropout_calls, self.dropout_calls + 1
        return self.drop(x, rate=rate, is_active=is_active, variant=variant, call=number)

    def attention_weights(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        weights = original(**given | {"deterministic": True})
        variant = "broadcast" if given.get("broadcast_dropout", True) else "elements"
        is_active = not given.get("deterministic", False)
        return self._dropout(weights, given.get("dropout_rate", 0.0), is_active, variant)

    def _noise(self, key: Any, shape: Any = (), dtype: Any = None, **_: Any) -> Any:
        self.randomness["normal"] += math.prod(shape)
        return jnp.full(shape, CONSTANT_NOISE, dtype or float)
