"""What training leaves behind."""

from dataclasses import dataclass

from lockstep_spec import Array, State, Tensors

MOST_CURVE_POINTS = 1000


@dataclass(frozen=True)
class History:
    losses: Array  # of every step
    checkpoints: list[State]
    curves: dict[str, Array]  # "epoch", "train_loss" and so on, all of one length
    weights: Tensors  # the best with early stopping, else the last; empty if training diverged
    test_outputs: Array  # from those weights
    best: dict[str, float]  # "best_epoch" and "best_val_loss", given validation rows
    diverged_at: int | None  # a step, counted from 1
    loss_limit: float  # a loss beyond this has diverged
