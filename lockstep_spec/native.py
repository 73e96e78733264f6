"""The interface of `mode=native`: a function that trains with its framework's usual loop."""

from collections.abc import Callable
from typing import NamedTuple

from lockstep_spec.schedule import Schedule
from lockstep_spec.spec import Spec
from lockstep_spec.trainer import Array, Tensors


class Fitted(NamedTuple):
    """Access to a model during training, in NumPy arrays."""

    outputs: Callable[[Array], Array]  # logits, or values for regression
    weights: Callable[[], Tensors]  # copies, named and shaped as in a `State`, with statistics


# Called after each epoch with its mean loss. It returns whether to stop.
AfterEpoch = Callable[[float, Fitted], bool]

NativeFit = Callable[[Spec, Schedule, Array, Array, AfterEpoch], None]  # the arrays are x and y
