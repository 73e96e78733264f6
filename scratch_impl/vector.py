"""All of a network's weights, or all its gradients, as one vector.

A call into NumPy takes about a microsecond, however small its arrays. So one update of a long
vector is several times quicker than an update of each matrix and bias in turn.
"""

import math

import numpy as np

from lockstep_spec import Array, Tensors
from lockstep_spec.spec import Shapes


class Vector:
    """`whole` and the named `parts` share their memory: a change to one changes the other."""

    def __init__(self, shapes: Shapes, dtype: str, stack: tuple[int, ...]) -> None:
        self.whole = np.zeros((*stack, sum(map(math.prod, shapes.values()))), dtype)
        self.parts: Tensors = {}
        end = 0
        for name, shape in shapes.items():
            start, end = end, end + math.prod(shape)
            self.parts[name] = self.whole[..., start:end].reshape(*stack, *shape, copy=False)

    def fill(self, tensors: Tensors) -> Array:
        for name, part in self.parts.items():
            if tensors[name] is not part:
                part[...] = tensors[name]
        return self.whole
