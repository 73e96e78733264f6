"""Finding out whether a Flax file gives its dropout new random keys."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import jax
import numpy as np

from lockstep.check.frameworks.flax_noise import Call, Repeatable
from lockstep.check.process.places import current_place

if TYPE_CHECKING:
    from lockstep.check.frameworks.flax_model import FlaxModel

Keys = dict[tuple[int, str | None], bytes]  # by the number of the mask, and the line that draws it


def repeated_in_steps(
    model: "FlaxModel", step: Callable[[Any, Any], Any], carried: Any, batches: list[Any]
) -> list[str | None]:
    """Take a step on each of two batches, and return the lines of the masks that repeat.

    Each step is traced anew, since a file may count its steps or draw its seeds in Python.
    """
    watches = [KeyWatch(model), KeyWatch(model)]
    for watch, batch in zip(watches, batches, strict=True):
        carried = jax.jit(partial(watch.call, step))(carried, batch)
    return _repeated(*(watch.take_keys() for watch in watches))


def repeated_in_model(model: "FlaxModel", tensors: list[Any]) -> list[str | None]:
    """Run the model from two seeds, and return the lines of the masks that depend on neither."""

    def forward(weights: Any, seed: Any) -> None:
        with patch.object(model, "seed", seed):
            model.call(weights, tensors, True)

    watches = [KeyWatch(model), KeyWatch(model)]
    for seed, watch in enumerate(watches, start=1):
        jax.jit(partial(watch.call, forward))(model.names.read(model.tree), seed)
    return _repeated(*(watch.take_keys() for watch in watches))


def _repeated(first: Keys, second: Keys) -> list[str | None]:
    return [place for (number, place), key in first.items() if second.get((number, place)) == key]


class KeyWatch(Repeatable):
    """Lets Flax's dropout draw its own masks, and notes the key of each."""

    def __init__(self, model: "FlaxModel") -> None:
        super().__init__(model)
        self._keys: Keys = {}

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self.active(), jax.disable_jit():
            return function(*arguments)

    def take_keys(self) -> Keys:
        jax.effects_barrier()
        return dict(sorted(self._keys.items()))

    def intercept(self, call: Call) -> Any:
        return self._noting(call.run) if call.layer == "Dropout" else super().intercept(call)

    def attention_weights(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        return self._noting(partial(original, *args, **kwargs))

    def _noting(self, drop: Callable[[], Any]) -> Any:
        bernoulli, mask = jax.random.bernoulli, (self.dropout_calls, current_place())
        self.dropout_calls += 1

        def note(key: Any) -> None:
            self._keys[mask] = np.asarray(key).tobytes()

        def draw(key: Any, *args: Any, **kwargs: Any) -> Any:
            jax.debug.callback(note, jax.random.key_data(key))
            return bernoulli(key, *args, **kwargs)

        with patch.object(jax.random, "bernoulli", draw):
            return drop()
