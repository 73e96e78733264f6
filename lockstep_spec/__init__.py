"""What to train, in which order, and the interface that every implementation offers."""

from lockstep_spec.network import Network, Node
from lockstep_spec.plan import Plan
from lockstep_spec.schedule import Schedule
from lockstep_spec.shapes import Shape
from lockstep_spec.spec import Optimizer, Spec
from lockstep_spec.trainer import Array, Batch, Rate, Record, State, Steps, Tensors, Trainer

__all__ = [
    "Array",
    "Batch",
    "Network",
    "Node",
    "Optimizer",
    "Plan",
    "Rate",
    "Record",
    "Schedule",
    "Shape",
    "Spec",
    "State",
    "Steps",
    "Tensors",
    "Trainer",
]
