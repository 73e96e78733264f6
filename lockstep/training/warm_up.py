"""A few steps before training is timed. They compile the trainer and check that it follows the
`Trainer` protocol, so that a mistake in a user's class gets a clear error right away."""

from copy import deepcopy
from typing import Any

import numpy as np

from lockstep_spec import Plan, Record, State, Trainer
from lockstep_spec.network import Shapes


def warm_up(trainer: Trainer, plan: Plan) -> None:
    """Take two steps and predict. Raise `ValueError` if the trainer breaks the protocol."""
    initial = plan.initial_state()
    trainer.load(initial)
    shapes = _shapes(initial)
    _require(_shapes(trainer.state()) == shapes, f"state() should return the shapes {shapes}")
    records = trainer.trace(plan.steps(0, 1))
    _require(
        isinstance(records, list) and len(records) == 1 and _is_record(records[0], shapes),
        "trace() should return a list with a Record for each step, holding dictionaries of arrays",
    )

    state = trainer.state()
    _require(state.step == 1, f"state() should have step=1 after one step, not {state.step}")
    copy = deepcopy(state)

    last = plan.steps_per_epoch - 1  # the one batch that may have another shape
    trainer.train(plan.steps(last, last + 1))
    _require(_equal(state, copy), "state() should return copies that later steps don't change")

    x, y, before = plan.x[:2].astype(plan.spec.input_dtype), plan.y[:2], trainer.state()
    shape = np.shape(trainer.outputs(x))
    _require(shape == y.shape, f"outputs() should return the shape {y.shape} here, not {shape}")
    _require(
        _equal(before, trainer.state()),
        "outputs() should leave the state as it was. Is BatchNorm still in training mode?",
    )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _equal(a: State, b: State) -> bool:
    return all(
        np.array_equal(tensor, b.tensors()[kind][name], equal_nan=True)
        for kind, tensors in a.tensors().items()
        for name, tensor in tensors.items()
    )


def _is_record(record: Any, shapes: dict[str, Shapes]) -> bool:
    """Return whether this is a `Record` of NumPy arrays whose state has these shapes."""
    return (
        isinstance(record, Record)
        and isinstance(record.outputs, dict)
        and isinstance(record.gradients, dict)
        and all(isinstance(output, np.ndarray) for output in record.outputs.values())
        and all(isinstance(gradient, np.ndarray) for gradient in record.gradients.values())
        and _shapes(record.state) == shapes
    )


def _shapes(state: State) -> dict[str, Shapes]:
    return {
        kind: {name: tensor.shape for name, tensor in tensors.items()}
        for kind, tensors in state.tensors().items()
    }
