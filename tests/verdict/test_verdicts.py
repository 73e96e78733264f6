"""Correct implementations never get `disagree`."""

from itertools import combinations

import numpy as np
import pytest
from support import CHAOTIC, logged_runs, verdict_of

from lockstep.verdict import tolerance
from lockstep.verdict.step import Step, check_step
from lockstep_spec import Batch, Network, Optimizer, Spec, State
from scratch_impl.trainer import ScratchTrainer


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize("dataset", ["titanic", "digits", "diabetes"])
def test_they_agree(command, dataset, optimizer):
    assert command(f"dataset={dataset} optimizer={optimizer}").verdict.kind == "agree"


@pytest.mark.parametrize(
    "line",
    [
        "model=neuron train.batch_size=null split.test=0 split.validation=0",
        "dataset=wine train.batch_size=1 train.epochs=1 train.shuffle=false",
        "train.patience=3 train.epochs=500 optimizer.lr=0.01",
        "model.hidden=[8,8,8] model.activation=[tanh,linear,sigmoid] train.batch_size=5000",
    ],
)
def test_they_agree_with_unusual_training_settings(command, line):
    assert command(line).verdict.kind == "agree"


@pytest.mark.long
def test_they_agree_on_churn_to_the_stored_weights(command, results, public_data):
    assert command("dataset=churn model=churn train.epochs=50").verdict.kind == "agree"
    stored = [dict(np.load(file)) for file in results.glob("runs/*/*/*/weights.npz")]
    assert len(stored) == 3
    for a, b in combinations(stored, 2):
        assert a["dense0.weight"].shape == (12, 6)
        assert max(np.abs(a[name] - b[name]).max() for name in a | b) <= 1e-9


def test_chaos_is_drift(command, results):
    assert command(CHAOTIC).verdict.kind == "drift"
    assert all(run.data.metrics["max_weight_gap"] > 0.1 for run in logged_runs(results)[1])


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(
            "precision=float32 model.hidden=[128,128] train.epochs=5", marks=pytest.mark.long
        ),
        pytest.param("precision=float32 model.hidden=[128,128]", marks=pytest.mark.long),
        "model.hidden=[16,16] model.activation=tanh preprocess.scale=none train.epochs=3",
    ],
    ids=["float32", "float32 in full", "saturated tanh"],
)
def test_round_off_on_churn_is_no_alarm(command, public_data, line):
    assert command(f"dataset=churn {line}").verdict.kind in ("agree", "drift")


def test_an_underflow_ahead_of_relu_is_no_alarm(command):
    """NumPy's sigmoid gives 1e-310 where the frameworks' give 0, and ReLU's slope flips."""
    network = "model.hidden=[1,40,40] model.activation=[sigmoid,relu,relu] seed=126"
    data = "dataset=wine preprocess.scale=none train.batch_size=123 train.epochs=3"
    assert command(f"{network} {data}").verdict.kind == "drift"


def test_the_tail_of_gelu_ahead_of_relu_is_no_alarm(workers):
    """In float32 that tail is round-off of either sign, and ReLU's slope flips."""
    network = "model.hidden=[5,40,1] model.activation=[gelu,relu,tanh] model.dropout=0.3 seed=107"
    steps = "optimizer=nesterov optimizer.lr=0.57 train.l2=1 train.clip_norm=0.0001 train.epochs=1"
    data = "preprocess.scale=none train.batch_size=123 precision=float32"
    assert verdict_of(f"{network} {steps} {data} train.checkpoints=4", workers).kind == "drift"


@pytest.mark.parametrize(("rate", "step"), [(5, 3), (1e308, 2)], ids=["millionfold", "not finite"])
def test_divergence_is_reported_with_its_step(command, results, rate, step):
    outcome = command(f"dataset=diabetes optimizer=sgd optimizer.lr={rate}", status=1)
    assert outcome.verdict.kind == "diverged"
    assert f"scratch, keras and torch at step {step}." in command.printed
    for run in logged_runs(results)[1]:
        assert (run.info.status, run.data.tags["verdict"]) == ("FAILED", "diverged")
        assert "test_rmse" not in run.data.metrics


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_match_nothing(value):
    values = np.array([1.0, value])
    assert not tolerance.losses_match(values, values)
    state = State(0, {"w": values}, {})
    assert not tolerance.models_match(state, state)
    assert not tolerance.models_match(state, State(0, {"w": np.ones(2)}, {}))


def test_a_large_running_variance_widens_no_other_tolerance():
    def state(weight, mean):
        statistics = {"norm0.running_mean": np.array([mean]), "norm0.running_var": np.array([1e9])}
        return State(0, {"dense0.weight": np.array([weight])}, {}, statistics)

    assert tolerance.models_match(state(1.0, 1.0), state(1.0, 1.0))
    assert not tolerance.models_match(state(1.0, 1.0), state(1 + 1e-8, 1.0))
    assert not tolerance.models_match(state(1.0, 1.0), state(1.0, 1 + 1e-8))


class RoundsUp(ScratchTrainer):
    """A correct trainer whose first layer's outputs are higher in the last bit."""

    def __init__(self, spec):
        super().__init__(spec)
        forward = self.network.layers["dense0"].forward
        self.network.layers["dense0"].forward = lambda x: forward(x) + 2e-16


def test_either_side_of_a_kink_is_right():
    spec = Spec(Network.dense((2, 1, 1), ("relu",), "mse"), Optimizer("sgd"))
    weights = {"dense0.weight": np.array([[1.0], [-1.0]]), "dense1.weight": np.ones((1, 1))}
    weights |= {"dense0.bias": np.zeros(1), "dense1.bias": np.zeros(1)}
    step = Step(spec, State(0, weights, {}), Batch(np.ones((1, 2)), np.ones((1, 1)), 0.1))
    audited, checker = ScratchTrainer(spec), RoundsUp(spec)
    record = step.trace_with(audited)
    jump = tolerance.weight_gap(record.gradients, step.trace_with(checker).gradients)
    assert jump == pytest.approx(2)
    assert check_step(step, record, audited, checker) is None
