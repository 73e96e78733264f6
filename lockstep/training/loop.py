"""The training loop: blocks of steps, with curves, checkpoints and early stopping between them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lockstep.data.arrays import Data
from lockstep.training.course import Course
from lockstep.training.history import History, Seat
from lockstep.training.monitor import Stopping
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Array, Plan, Trainer
from lockstep_spec.stack import StackedPlan, unstacked

Progress = Callable[[float], None]  # the share that is done


def train(
    trainer: Trainer,
    plan: Plan,
    data: Data,
    stopping: Stopping,
    watch: Stopwatch,
    progress: Progress = lambda share: None,
) -> History:
    course = Course(trainer, plan, data, stopping, watch)
    while not course.finished:
        course.took(_next_block(trainer, plan, course, watch))
        if course.is_due:
            course.look()
        progress(course.step / plan.total_steps)
    return course.history()


def train_stack(
    stack: Trainer,
    single: Trainer,
    plan: StackedPlan,
    data: Data,
    stopping: Stopping,
    watch: Stopwatch,
    progress: Progress = lambda share: None,
) -> list[History]:
    """Each seed is measured in the single trainer, just as it would be alone. One that has ended
    stays in the stack, unheeded, so that no other's arithmetic depends on when it did."""
    courses = [Course(single, each, data, stopping, watch) for each in plan.plans]
    stack.load(plan.initial_state())
    while going := {at: course for at, course in enumerate(courses) if not course.finished}:
        leader = next(iter(going.values()))  # they are all at one step, and look at the same steps
        losses = _next_block(stack, plan, leader, watch, seeds=(len(courses),))
        for position, course in going.items():
            course.took(losses[:, position])
        if due := [position for position, course in going.items() if course.is_due]:
            with watch("predict"):
                state = stack.state()
            for position in due:
                with watch("predict"):
                    single.load(unstacked(state, position))
                courses[position].look()
        progress(leader.step / plan.total_steps)
    return [
        replace(course.history(), seat=Seat(position, len(courses)))
        for position, course in enumerate(courses)
    ]


def _next_block(
    trainer: Trainer, plan: Plan, course: Course, watch: Stopwatch, seeds: tuple[int, ...] = ()
) -> Array:
    start, stop = course.step, min(course.next_look, course.step + plan.block_steps)
    with watch("train"):
        losses = np.asarray(trainer.train(plan.steps(start, stop)), np.float64)
    if losses.shape != (stop - start, *seeds):
        raise ValueError(f"train() should give one loss a step, not the shape {losses.shape}")
    return losses
