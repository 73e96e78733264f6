"""The trainers side by side, on inputs that a run's data may never reach."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import TARGETS

from lockstep.workers.worker import RemoteTrainer
from lockstep_spec import Network, Optimizer, Plan, Schedule, Spec
from scratch_impl.trainer import ScratchTrainer

SGD = Optimizer("sgd")
# Constants that float32 can't hold, and an eps large enough to show where it is added.
MOMENTUM = Optimizer("momentum", momentum=0.7)
ADAM = Optimizer("adam", beta1=0.7, beta2=0.99, eps=0.1)

CASES = {  # activation, loss, optimizer, a factor on the inputs, a factor on the weights
    "momentum at a changing rate": ("tanh", "mse", MOMENTUM, 1, 1),
    "a momentum of 0": ("tanh", "mse", Optimizer("momentum", momentum=0.0), 1, 1),
    "Adam's eps": ("sigmoid", "crossentropy", ADAM, 1, 1),
    "ReLU at exactly 0": ("relu", "mse", SGD, 0, 1),
    "logits of exactly 0": ("tanh", "binary_crossentropy", SGD, 1, 0),
    "logits in the thousands": ("linear", "binary_crossentropy", ADAM, 2000, 1),
    "several logits in the thousands": ("linear", "crossentropy", ADAM, 2000, 1),
}


def steps_and_state(activation, loss, optimizer, input_scale, weight_scale):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(12, 3)) * input_scale, np.eye(3)[random.integers(3, size=12)]
    y = y if loss == "crossentropy" else y[:, :1]
    spec = Spec(Network((3, 3, y.shape[1]), (activation,), loss), optimizer)
    plan = Plan(spec, Schedule(epochs=2, batch_size=4, rate=0.1), x, y)
    state = plan.initial_state()
    weights = {name: weight * weight_scale for name, weight in state.weights.items()}
    steps = replace(plan.steps(0, 6), rates=np.linspace(0.1, 0.01, 6))
    return spec, steps, replace(state, weights=weights)


def numbers(record):
    groups = {"output": record.outputs, "gradient": record.gradients, **record.state.tensors()}
    found = {(kind, name): tensor for kind in groups for name, tensor in groups[kind].items()}
    return found | {"loss": record.loss, "step": record.state.step}


@pytest.mark.parametrize("impl", ["keras", "torch"])
@pytest.mark.parametrize("case", CASES)
def test_every_number_of_every_step_matches_scratch(workers, impl, case):
    spec, steps, state = steps_and_state(*CASES[case])
    traces = []
    for trainer in (ScratchTrainer(spec), RemoteTrainer(workers.get(impl, TARGETS[impl]), spec)):
        trainer.load(state)
        traces.append(trainer.trace(steps))
    for ours, theirs in zip(*traces, strict=True):
        assert list(ours.outputs) == list(theirs.outputs)
        for key, expected in numbers(ours).items():
            assert_allclose(numbers(theirs)[key], expected, 1e-12, 1e-12, False, str(key))


@pytest.mark.parametrize("impl", TARGETS)
def test_train_and_trace_give_the_same_bits(workers, impl):
    spec, steps, state = steps_and_state(*CASES["Adam's eps"])
    trainer = RemoteTrainer(workers.get(impl, TARGETS[impl]), spec)
    trainer.load(state)
    records = trainer.trace(steps)
    trainer.load(state)
    assert trainer.train(steps).tolist() == [record.loss for record in records]
    for name, weight in trainer.state().weights.items():
        assert_array_equal(weight, records[-1].state.weights[name])
