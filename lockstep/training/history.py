"""The record of one training run."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lockstep_spec import Array, State, Tensors

MAX_CURVE_POINTS = 1000

CurvePoint = dict[str, float]  # "epoch", "train_loss" and so on


class StackIndex(NamedTuple):
    """A seed's position in a stack, which is a group of seeds that are trained at once."""

    position: int
    seeds: int  # the size of the stack
    rates_differ: bool = False  # then the trainer got the learning rates as an array


@dataclass(frozen=True)
class History:
    """The results of training one seed. A native run has no losses or checkpoints, a baseline has
    only outputs, and a run that diverged has no outputs or weights."""

    validation_outputs: Array
    test_outputs: Array
    grid_outputs: Array = field(default_factory=lambda: np.empty(0))  # at `plot_data.input_grid`
    # The best or the last weights, which gave the outputs. Includes BatchNorm's statistics.
    weights: Tensors = field(default_factory=dict)
    losses: Array = field(default_factory=lambda: np.empty(0))  # of every step
    checkpoints: list[State] = field(default_factory=list)
    curves: Tensors = field(default_factory=dict)  # "epoch", "train_loss" and so on, of one length
    first_steps: Tensors = field(default_factory=dict)  # see `plot_data.record_first_steps`
    # "best_epoch", "best_val_loss" and "epochs_to_target", where they apply.
    best: dict[str, float] = field(default_factory=dict)
    diverged_at: int | None = None  # a step, counted from 1
    loss_limit: float = 0.0  # a loss above this counts as divergence
    stack_index: StackIndex | None = None  # None if it was trained alone
