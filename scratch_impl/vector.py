"""All of a network's weights, or all of their gradients, as one flat vector.

On small arrays, a NumPy call costs far more than its arithmetic. So one update of a long vector is
several times faster than an update of each matrix and bias in turn.
"""

import math

import numpy as np

from lockstep_spec import Array, Tensors
from lockstep_spec.network import Shapes


class Vector:
    """A `flat` array of zeros, and named `views` of it: a change to one changes the other."""

    def __init__(self, shapes: Shapes, dtype: str, stack: tuple[int, ...]) -> None:
        self.flat = np.zeros((*stack, sum(map(math.prod, shapes.values()))), dtype)
        self.views: Tensors = {}
        end = 0
        for name, shape in shapes.items():
            start, end = end, end + math.prod(shape)
            self.views[name] = self.flat[..., start:end].reshape(*stack, *shape, copy=False)

    def fill(self, tensors: Tensors) -> Array:
        """Copy the named tensors into the vector, and return the flat array."""
        for name, view in self.views.items():
            view[...] = tensors[name]
        return self.flat
