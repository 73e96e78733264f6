"""What figures can show of a network that is small enough to be seen whole."""

import numpy as np

from lockstep.core.arrays import PreparedData
from lockstep.core.evaluation import batched_outputs, mean_loss
from lockstep_spec import Array, Plan, Steps, Tensors, Trainer

GRID_SIDE = 150
MAX_PARAMETERS = 10
MAX_STEPS = 1000
MAX_ROWS_MEASURED = 2_000_000  # over all the steps


def input_grid(data: PreparedData) -> Array:
    """Even points over the inputs, for a fitted line (one input) or a decision boundary (two).
    Other data has none."""
    if len(data.inputs) != (2 if data.target.classes else 1):
        return data.train.x[:0]
    parts = [part.x for part in (data.train, data.validation, data.test) if part]
    low = np.min([x.min(axis=0) for x in parts], axis=0)
    high = np.max([x.max(axis=0) for x in parts], axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1)
    sides = np.linspace(low - margin, high + margin, GRID_SIDE).T
    return np.column_stack([side.ravel() for side in np.meshgrid(*sides)])


def record_first_steps(trainer: Trainer, plan: Plan, taken: int) -> Tensors:
    """Each weight, and the "loss" of all training rows, at the start and after each early step.

    The steps are taken again for this, one at a time, so that the run's own timing is untouched.
    """
    if plan.spec.network.parameters > MAX_PARAMETERS:
        return {}
    initial = plan.initial_state()

    def look() -> Tensors:
        outputs = batched_outputs(trainer.outputs, plan.x, plan.spec)
        loss = mean_loss(plan.spec.network.loss, outputs, plan.y)
        weights = trainer.state().weights
        return {name: weights[name] for name in initial.weights} | {"loss": np.array(loss)}

    trainer.load(initial)
    looks = [look()]
    for block in plan.blocks(0, min(taken, MAX_STEPS, MAX_ROWS_MEASURED // len(plan.x))):
        for batch in block:
            trainer.train(Steps.of(batch))
            looks.append(look())
    return {name: np.array([each[name] for each in looks]) for name in looks[0]}
