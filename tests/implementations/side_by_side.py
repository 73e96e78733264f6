"""Assertions about the trainers, given the same steps from the same state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from support import TARGETS, by_default_only

from lockstep.training.workers.worker import RemoteTrainer
from lockstep.verdict.step import Step
from lockstep_spec import Optimizer
from scratch_impl.trainer import ScratchTrainer

# Constants that float32 can't hold, and an eps large enough to show where it is added.
ADAM = Optimizer("adam", beta1=0.7, beta2=0.99, eps=0.1)


def pairs(cases, **slow_to_compile):
    """Return each case with PyTorch, and with the other frameworks, which default to a few."""
    chosen = {"torch": cases, **slow_to_compile}
    return [
        pytest.param(*case.values, framework, marks=case.marks)
        for framework in chosen
        for case in by_default_only(chosen[framework], cases)
    ]


def trainers(workers, spec, others, stack_index=None):
    """Return scratch's trainer for one seed, and then those to compare with it."""
    remote = [RemoteTrainer(workers.get(name, TARGETS[name]), spec, stack_index) for name in others]
    return [ScratchTrainer(spec), *remote]


def record_values(record):
    groups = {"output": record.outputs, "gradient": record.gradients, **record.state.tensors()}
    values = {(kind, name): tensor for kind in groups for name, tensor in groups[kind].items()}
    return values | {"loss": record.loss, "step": record.state.step}


def assert_close(actual, expected, name=""):
    assert np.shape(actual) == np.shape(expected), name
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-12, equal_nan=False, err_msg=str(name))


def assert_same_results(workers, spec, steps, state, others, stack_index=None):
    """Assert that all trainers trace and predict the same, and return scratch's records."""
    traces, predictions = [], []
    for trainer in trainers(workers, spec, others, stack_index):
        trainer.load(state)
        records = zip(steps, trainer.trace(steps), strict=True)
        traces.append([Step(spec, state, batch).without_padding(r) for batch, r in records])
        predictions.append(trainer.outputs(steps.x))
    for reference, *records in zip(*traces, strict=True):
        for record in records:
            assert list(reference.outputs) == list(record.outputs)
            values = record_values(record)
            for key, expected in record_values(reference).items():
                assert_close(values[key], expected, key)
            if spec.network.input.kind != "vector" or "keras" not in others:  # it records none
                assert {node.name for node in spec.network.tree[1:]} <= set(record.input_gradients)
            for layer, derivative in record.input_gradients.items():
                assert_close(derivative, reference.input_gradients[layer], f"{layer}'s input")
    for prediction in predictions[1:]:
        assert_close(prediction, predictions[0], "predictions")
    return traces[0]


def assert_train_and_trace_give_the_same_bits(
    workers, spec, steps, state, others, stack_index=None
):
    for trainer in trainers(workers, spec, others, stack_index):
        trainer.load(state)
        records = trainer.trace(steps)
        trainer.load(state)
        trainer.outputs(steps.x)  # predicting changes nothing
        assert trainer.train(steps).tolist() == [record.loss for record in records]
        assert_equal(trainer.state().tensors(), records[-1].state.tensors())


def assert_stays_float32(workers, spec, steps, state, others):
    for trainer in trainers(workers, spec, others):
        trainer.load(state)
        record = trainer.trace(steps)[-1]
        values = [*record_values(record).values(), *record.input_gradients.values()]
        arrays = [value for value in values if isinstance(value, np.ndarray)]
        assert {array.dtype.name for array in [*arrays, trainer.outputs(steps.x)]} == {"float32"}
