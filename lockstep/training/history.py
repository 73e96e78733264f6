"""What training leaves behind."""

from dataclasses import dataclass

from lockstep_spec import Array, State, Tensors

MOST_CURVE_POINTS = 1000


@dataclass(frozen=True)
class History:
    losses: Array  # of every step. A native run shows no steps, and has no checkpoints either
    checkpoints: list[State]
    curves: dict[str, Array]  # "epoch", "train_loss" and so on, all of one length
    # With BatchNorm's statistics. The best with early stopping, else the last; none if diverged.
    weights: Tensors
    test_outputs: Array  # from those weights
    grid_outputs: Array  # the same at `close_up.grid`
    first_steps: Tensors  # see `close_up.first_steps`
    best: dict[str, float]  # "best_epoch", "best_val_loss" and "epochs_to_target", where they apply
    diverged_at: int | None  # a step, counted from 1
    loss_limit: float  # a loss beyond this has diverged
