"""The training loop: blocks of steps, with curves, checkpoints and early stopping between them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lockstep.core.arrays import PreparedData
from lockstep.training.history import History, StackIndex
from lockstep.training.monitor import MonitorSettings
from lockstep.training.state import TrainingState
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array, Plan, Trainer
from lockstep_spec.stack import StackedPlan, unstack_state

Progress = Callable[[float], None]  # the share that is done


def train(
    trainer: Trainer,
    plan: Plan,
    data: PreparedData,
    monitoring: MonitorSettings,
    stopwatch: Stopwatch,
    progress: Progress = lambda share: None,
) -> History:
    training = TrainingState(trainer, plan, data, monitoring, stopwatch)
    while not training.finished:
        training.took(_next_block(trainer, plan, training, stopwatch))
        if training.is_due:
            training.look()
        progress(training.step / plan.total_steps)
    return training.history()


def train_stack(
    stack: Trainer,
    single: Trainer,
    plan: StackedPlan,
    data: PreparedData,
    monitoring: MonitorSettings,
    stopwatch: Stopwatch,
    progress: Progress = lambda share: None,
) -> list[History]:
    """Each seed is measured in the single trainer, just as it would be alone. One that has ended
    stays in the stack, unheeded, so that no other's arithmetic depends on when it did."""
    trainings = [TrainingState(single, each, data, monitoring, stopwatch) for each in plan.plans]
    stack.load(plan.initial_state())
    while going := {at: training for at, training in enumerate(trainings) if not training.finished}:
        leader = next(iter(going.values()))  # they are all at one step, and look at the same steps
        losses = _next_block(stack, plan, leader, stopwatch, seeds=(len(trainings),))
        for position, training in going.items():
            training.took(losses[:, position])
        if due := [position for position, training in going.items() if training.is_due]:
            with stopwatch("predict"):
                state = stack.state()
            for position in due:
                with stopwatch("predict"):
                    single.load(unstack_state(state, position))
                trainings[position].look()
        progress(leader.step / plan.total_steps)
    return [
        replace(training.history(), stack_index=StackIndex(position, len(trainings)))
        for position, training in enumerate(trainings)
    ]


def _next_block(
    trainer: Trainer,
    plan: Plan,
    training: TrainingState,
    stopwatch: Stopwatch,
    seeds: tuple[int, ...] = (),
) -> Array:
    start, stop = training.step, min(training.next_look, training.step + plan.block_steps)
    with stopwatch("train"):
        losses = np.asarray(trainer.train(plan.steps(start, stop)), np.float64)
    if losses.shape != (stop - start, *seeds):
        raise ValueError(f"train() should give one loss a step, not the shape {losses.shape}")
    return losses
