"""The interface of `mode=native`: one function that trains as its framework's tutorials do."""

from collections.abc import Callable
from typing import NamedTuple

from lockstep_spec.schedule import Schedule
from lockstep_spec.spec import Spec
from lockstep_spec.trainer import Array, Tensors


class Fitted(NamedTuple):
    """A live model, seen from outside its framework."""

    outputs: Callable[[Array], Array]  # logits, or values for regression
    weights: Callable[[], Tensors]  # copies, named and shaped as in a `State`, statistics too


# Called after each epoch with its mean loss. The answer is whether to stop.
AfterEpoch = Callable[[float, Fitted], bool]

NativeFit = Callable[[Spec, Schedule, Array, Array, AfterEpoch], None]  # the arrays are x and y
