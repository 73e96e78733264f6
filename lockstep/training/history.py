"""What training leaves behind."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lockstep_spec import Array, State, Tensors

MAX_CURVE_POINTS = 1000


class StackIndex(NamedTuple):
    """Where in a stack a seed was trained."""

    position: int
    seeds: int  # in the stack


@dataclass(frozen=True)
class History:
    """A native run shows no steps, so it has no losses or checkpoints. A baseline has only its
    outputs. A run that diverged has no outputs or weights."""

    validation_outputs: Array
    test_outputs: Array
    grid_outputs: Array = field(default_factory=lambda: np.empty(0))  # at `close_up.grid`
    # Those that gave the outputs, with BatchNorm's statistics: the best, or the last.
    weights: Tensors = field(default_factory=dict)
    losses: Array = field(default_factory=lambda: np.empty(0))  # of every step
    checkpoints: list[State] = field(default_factory=list)
    curves: Tensors = field(default_factory=dict)  # "epoch", "train_loss" and so on, of one length
    first_steps: Tensors = field(default_factory=dict)  # see `close_up.first_steps`
    # "best_epoch", "best_val_loss" and "epochs_to_target", where they apply.
    best: dict[str, float] = field(default_factory=dict)
    diverged_at: int | None = None  # a step, counted from 1
    loss_limit: float = 0.0  # a loss beyond this has diverged
    stack_index: StackIndex | None = None  # None if it was trained alone
