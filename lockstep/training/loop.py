"""The training loop: blocks of steps, with curves, checkpoints and early stopping between them."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from lockstep.core.arrays import PreparedData
from lockstep.training.history import History, StackIndex
from lockstep.training.monitor import Monitor, MonitorSettings
from lockstep.training.progress import ProgressReport
from lockstep.training.state import TrainingState
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array, Plan, Trainer
from lockstep_spec.stack import StackedPlan


def train(
    trainer: Trainer,
    plan: Plan,
    data: PreparedData,
    monitoring: MonitorSettings,
    stopwatch: Stopwatch,
    progress: ProgressReport = lambda *_: None,
) -> History:
    """Train one seed until the plan ends, it stops early or it diverges."""
    run = TrainingState(trainer, Monitor(plan, data, monitoring, stopwatch))
    while not run.finished:
        losses = _train_block(trainer, plan, run)
        run.add_losses(losses)
        if run.should_evaluate:
            run.evaluate()
        progress(run.step / plan.total_steps, losses.mean(), [run.monitor])
    return run.history()


def train_stack(
    stack: Trainer,
    single: Trainer,
    plan: StackedPlan,
    monitors: dict[int, Monitor],
    progress: ProgressReport,
) -> list[History]:
    """Train several seeds at once, and evaluate each in the `single` trainer as if it ran alone.

    `monitors` has the positions whose results are wanted. Any others only fill their places.
    """
    runs = {position: TrainingState(single, monitor) for position, monitor in monitors.items()}
    size = len(plan.plans)
    stack.load(plan.initial_state())
    # A finished seed stays in the stack, so that the others' round-off can't depend on its end.
    while active := {position: run for position, run in runs.items() if not run.finished}:
        first = next(iter(active.values()))  # all are at one step, and evaluate at the same steps
        losses = _train_block(stack, plan, first, stack_shape=(size,))
        for position, run in active.items():
            run.add_losses(losses[:, position])
        if due := [position for position, run in active.items() if run.should_evaluate]:
            with first.monitor.stopwatch("predict"):
                state = stack.state()
            for position in due:
                with first.monitor.stopwatch("predict"):
                    single.load(state.map(itemgetter(position)))
                runs[position].evaluate()
        loss = losses[:, list(active)].mean()
        progress(first.step / plan.total_steps, loss, list(monitors.values()))
    return [
        replace(run.history(), stack_index=StackIndex(position, size, plan.rates_differ))
        for position, run in runs.items()
    ]


def _train_block(
    trainer: Trainer, plan: Plan, run: TrainingState, stack_shape: tuple[int, ...] = ()
) -> Array:
    """Take one block of steps, at most up to the next evaluation, and return their losses."""
    start, stop = run.step, min(run.next_evaluation, run.step + plan.block_steps)
    with run.monitor.stopwatch("train"):
        losses = np.asarray(trainer.train(plan.steps(start, stop)), np.float64)
    if losses.shape != (stop - start, *stack_shape):
        raise ValueError(f"train() should return one loss per step, not the shape {losses.shape}")
    return losses
