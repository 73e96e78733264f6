"""What to train, in which order, and the interface that every implementation offers."""

from lockstep_spec.plan import Plan
from lockstep_spec.schedule import Schedule
from lockstep_spec.spec import Network, Optimizer, Spec
from lockstep_spec.trainer import Array, Batch, Record, State, Steps, Tensors, Trainer

__all__ = [
    "Array",
    "Batch",
    "Network",
    "Optimizer",
    "Plan",
    "Record",
    "Schedule",
    "Spec",
    "State",
    "Steps",
    "Tensors",
    "Trainer",
]
