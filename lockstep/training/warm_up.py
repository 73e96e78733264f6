"""A few steps before training is timed. They compile the trainer, and check that it keeps to the
protocol, so that a slip in a user's class is named here and not met later as something obscure."""

from copy import deepcopy
from typing import Any

import numpy as np

from lockstep_spec import Plan, Record, State, Trainer


def warm_up(trainer: Trainer, plan: Plan) -> None:
    initial = plan.initial_state()
    trainer.load(initial)
    shapes = _shapes(initial)
    _require(_shapes(trainer.state()) == shapes, f"state() should give the shapes {shapes}")
    records = trainer.trace(plan.steps(0, 1))
    _require(
        isinstance(records, list) and len(records) == 1 and _is_record(records[0], initial),
        "trace() should give a list with a Record for each step, of dictionaries of arrays",
    )

    state = trainer.state()
    _require(state.step == 1, f"state() should count 1 step so far, not {state.step}")
    copy = deepcopy(state)

    last = plan.steps_per_epoch - 1  # the one batch that may have another shape
    trainer.train(plan.steps(last, last + 1))
    _require(_same(state, copy), "state() should give copies, which later steps don't change")

    x, y, before = plan.x[:2].astype(plan.spec.precision), plan.y[:2], trainer.state()
    shape = np.shape(trainer.outputs(x))
    _require(shape == y.shape, f"outputs() should give the shape {y.shape} here, not {shape}")
    _require(
        _same(before, trainer.state()),
        "outputs() should leave the state as it was. Is BatchNorm still in training mode?",
    )


def _require(kept: bool, rule: str) -> None:
    if not kept:
        raise ValueError(rule)


def _same(a: State, b: State) -> bool:
    return all(
        np.array_equal(tensor, b.tensors()[kind][name], equal_nan=True)
        for kind, tensors in a.tensors().items()
        for name, tensor in tensors.items()
    )


def _is_record(record: Any, like: State) -> bool:
    return (
        isinstance(record, Record)
        and _are_tensors(record.outputs)
        and _are_tensors(record.gradients)
        and _shapes(record.state) == _shapes(like)
    )


def _are_tensors(values: Any) -> bool:
    return isinstance(values, dict) and all(isinstance(v, np.ndarray) for v in values.values())


def _shapes(state: State) -> dict[str, dict[str, tuple[int, ...]]]:
    return {
        kind: {name: tensor.shape for name, tensor in tensors.items()}
        for kind, tensors in state.tensors().items()
    }
