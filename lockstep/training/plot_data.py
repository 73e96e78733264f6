"""Extra data for the figures of networks with very few inputs or parameters."""

import numpy as np

from lockstep.core.arrays import PreparedData
from lockstep.core.evaluation import batched_outputs, mean_loss
from lockstep_spec import Array, Plan, Steps, Tensors, Trainer
from lockstep_spec.shapes import vector

GRID_SIDE = 150
MAX_PARAMETERS = 10
MAX_STEPS = 1000
MAX_ROWS_MEASURED = 2_000_000  # summed over all recorded steps


def input_grid(data: PreparedData) -> Array:
    """Return evenly spaced inputs for plotting a fitted line (regression on one input) or a
    decision boundary (classification on two). For other data the grid is empty."""
    if data.input_shape != vector(2 if data.target.classes else 1):
        return data.train.x[:0]
    inputs = [split.x for split in (data.train, data.validation, data.test) if split]
    low = np.min([x.min(axis=0) for x in inputs], axis=0)
    high = np.max([x.max(axis=0) for x in inputs], axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1)
    axes = np.linspace(low - margin, high + margin, GRID_SIDE).T
    return np.column_stack([axis.ravel() for axis in np.meshgrid(*axes)])


def record_first_steps(trainer: Trainer, plan: Plan, steps_taken: int) -> Tensors:
    """Return the weights and the full training "loss" at the start and after each early step.
    The steps are replayed one at a time after the run, so that its timing is not affected."""
    if plan.spec.network.parameters > MAX_PARAMETERS:
        return {}
    initial = plan.initial_state()

    def snapshot() -> Tensors:
        outputs = batched_outputs(trainer.outputs, plan.x, plan.spec)
        loss = mean_loss(plan.spec.network.loss, outputs, plan.y)
        weights = trainer.state().weights
        return {name: weights[name] for name in initial.weights} | {"loss": np.array(loss)}

    trainer.load(initial)
    snapshots = [snapshot()]
    for block in plan.blocks(0, min(steps_taken, MAX_STEPS, MAX_ROWS_MEASURED // len(plan.x))):
        for batch in block:
            trainer.train(Steps.of(batch))
            snapshots.append(snapshot())
    return {name: np.array([values[name] for values in snapshots]) for name in snapshots[0]}
