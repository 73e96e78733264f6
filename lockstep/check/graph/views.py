"""Weights in one layout for every framework, as views of the model's own variables."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[Any]
Weights = dict[str, Tensor]  # by the name of the variable, in its framework's own layout


@dataclass(frozen=True, eq=False)
class View:
    """Some or all entries of one variable, rearranged."""

    variable: str
    variable_shape: tuple[int, ...]
    shape: tuple[int, ...]
    steps: tuple[Callable[[Tensor], Tensor], ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def key(self) -> tuple[str, int]:
        """What views of the same entries have in common, however they are arranged."""
        is_whole = self.size == math.prod(self.variable_shape)
        return self.variable, 0 if is_whole else int(self.indices().min())

    def read(self, weights: Mapping[str, Tensor]) -> Tensor:
        values = weights[self.variable]
        for step in self.steps:
            values = step(values)
        return values

    def write(self, weights: Weights, values: Tensor | float) -> None:
        """Store values where `read` finds them. The variable's array must be contiguous."""
        variable = weights[self.variable]
        if np.may_share_memory(entries := self.read(weights), variable):
            entries[...] = values
        else:
            variable.reshape(-1)[self.indices()] = values

    def indices(self) -> Tensor:
        """Return the position of each entry in the flattened variable."""
        positions = np.arange(math.prod(self.variable_shape), dtype=np.uint32)
        return self.read({self.variable: positions.reshape(self.variable_shape)})

    def transpose(self, *axes: int) -> "View":
        return self._then(methodcaller("transpose", axes), tuple(self.shape[a] for a in axes))

    def reshape(self, *shape: int) -> "View":
        known = math.prod(length for length in shape if length != -1)
        shape = tuple(self.size // known if length == -1 else length for length in shape)
        return self._then(methodcaller("reshape", shape), shape)

    def take(self, indices: Tensor | range, axis: int) -> "View":
        axis %= len(self.shape)
        key = slice(indices.start, indices.stop) if isinstance(indices, range) else indices
        shape = (*self.shape[:axis], len(indices), *self.shape[axis + 1 :])
        return self._then(itemgetter((*[slice(None)] * axis, key)), shape)

    def _then(self, step: Callable[[Tensor], Tensor], shape: tuple[int, ...]) -> "View":
        return View(self.variable, self.variable_shape, shape, (*self.steps, step))
