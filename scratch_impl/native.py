"""Training for `mode=native`. With no framework behind it, this uses Lockstep's own defaults."""

from lockstep_spec import Array, Plan, Schedule, Spec
from lockstep_spec.native import AfterEpoch, Fitted
from scratch_impl.trainer import ScratchTrainer


def fit(spec: Spec, schedule: Schedule, x: Array, y: Array, after_epoch: AfterEpoch) -> None:
    """Train a new network, and call `after_epoch` after each epoch until it returns True."""
    plan, trainer = Plan(spec, schedule, x, y), ScratchTrainer(spec)
    trainer.load(plan.initial_state())
    fitted = Fitted(trainer.outputs, lambda: trainer.state().weights | trainer.state().statistics)
    for epoch in range(schedule.epochs):
        if after_epoch(trainer.epoch(plan, epoch), fitted):
            break
