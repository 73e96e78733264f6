"""A state as a few long vectors, one for the weights and one for each moment.

XLA compiles a kernel for each tensor that an optimizer updates. With one vector it needs only one.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from lockstep_spec import Array, Tensors
from lockstep_spec.network import Shapes


class FlatState(NamedTuple):
    """A `State` for JAX. In a stack, each array has the seeds as its first axis."""

    step: Any
    weights: Any
    moments: dict[str, Any]
    statistics: dict[str, Any]  # these stay apart, by name


class Packing:
    """Lays tensors of these shapes end to end. In NumPy, they may have the axis of a stack."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self.sizes = [math.prod(shape) for shape in shapes.values()]

    def pack(self, tensors: Tensors, stack: tuple[int, ...]) -> Array:
        return np.concatenate([tensors[name].reshape(*stack, -1) for name in self.shapes], axis=-1)

    def unpack(self, vector: Any) -> Tensors:
        """Return copies of the tensors in a vector, as NumPy arrays."""
        values, tensors, end = np.asarray(vector), {}, 0
        for (name, shape), size in zip(self.shapes.items(), self.sizes, strict=True):
            part = values[..., end : (end := end + size)]
            tensors[name] = part.copy().reshape(values.shape[:-1] + shape)
        return tensors

    def split(self, vector: jax.Array) -> dict[str, jax.Array]:
        """Return the tensors in a vector, inside compiled code."""
        parts = zip(self.shapes.items(), jax.lax.split(vector, self.sizes), strict=True)
        return {name: jax.lax.reshape(part, shape) for (name, shape), part in parts}

    def join(self, tensors: Mapping[str, jax.Array]) -> jax.Array:
        parts = zip(self.shapes, self.sizes, strict=True)
        return jax.lax.concatenate([jax.lax.reshape(tensors[n], (size,)) for n, size in parts], 0)
