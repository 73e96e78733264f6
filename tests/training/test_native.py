"""`mode=native`: each framework's own loop, evaluated by Lockstep."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import logged_runs, train_by_hand, trial_for

from lockstep.results.conventions import native_conventions
from lockstep.training.monitor import Monitor
from lockstep.training.native import NativeTraining
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import State
from scratch_impl import native
from scratch_impl.trainer import ScratchTrainer


def train_natively(line):
    trial = trial_for(f"mode=native {line}")
    monitor = Monitor(trial.plan(), trial.data, trial.monitoring, Stopwatch())
    return NativeTraining(monitor, progress=lambda *_: None).run(native.fit)


def test_native_mode_in_all_three_frameworks(command, results, workers):
    """One test, since the workers of this mode take seconds to start."""
    layers = "model.norm=batch model.dropout=0.1 model.activation=leaky_relu"
    rest = "optimizer=adamw optimizer.lr=0.01 train.epochs=12 train.batch_size=41"  # 1 row is left
    line = f"mode=native dataset=wine {layers} {rest} train.class_weight=balanced figures=true"
    assert command(line).verdict.kind == "not compared"
    for topic in ("leaky ReLU slope", "weight decay", "running variance"):
        assert topic in command.printed
    runs = logged_runs(results)[1]
    assert len({run.data.tags["split_sha256"] for run in runs}) == 1
    assert len({run.data.metrics["test_loss"] for run in runs}) == 3
    for run in runs:
        assert run.data.metrics["test_accuracy"] > 0.85
        assert {"val_loss", "time_train_s"} <= run.data.metrics.keys()
        assert not {"max_weight_gap", "time_compile_s"} & run.data.metrics.keys()

    # With one batch and no momentum, the second step follows from the first's weights alone.
    settings = "train.l1=0.01 train.l2=0.1 train.class_weight=[1,3] train.clip_norm=0.5"
    schedule = "train.schedule=step train.step_epochs=1 train.batch_size=null train.keep=last"
    one, two = (
        trial_for(f"mode=native optimizer=sgd {settings} {schedule} train.epochs={n}")
        for n in (1, 2)
    )
    first_biases = {}
    for name, target in one.config.targets.items():
        first, second = (workers.get(name, target).fit([trial])[0][0] for trial in (one, two))
        trainer = ScratchTrainer(two.spec)
        trainer.load(State(1, first.weights, {}))
        [loss] = trainer.train(two.plan().steps(1, 2))
        assert second.curves["train_loss"][1] == pytest.approx(loss, rel=1e-6), name
        for tensor, expected in trainer.weights.items():
            assert_allclose(second.weights[tensor], expected, atol=1e-7, err_msg=name)
        first_biases[name] = np.abs(first.weights["dense0.bias"]).max()
    assert first_biases["keras"] < 0.05 < 0.2 < first_biases["torch"]  # only PyTorch draws them


@pytest.mark.parametrize(
    "line", ["train.patience=3 optimizer.lr=0.01 model.norm=batch", "train.target_loss=0.45"]
)
def test_curves_and_stopping_are_those_of_a_matched_run(line):
    native_run, matched = train_natively(line), train_by_hand(trial_for(line))
    assert len(native_run.curves["epoch"]) < 50
    np.testing.assert_equal(
        (native_run.best, native_run.weights, native_run.test_outputs),
        (matched.best, matched.weights, matched.test_outputs),
    )
    for name, curve in matched.curves.items():
        assert_allclose(native_run.curves[name], curve, rtol=1e-14)


@pytest.mark.parametrize("line", ["optimizer.lr=0.05", "optimizer.lr=5 train.epochs=1"])
def test_divergence(command, line):
    line = f"mode=native impl=scratch experiment=linear_neuron figures=true {line}"
    assert command(line, status=1).verdict.kind == "diverged"


def test_a_large_first_loss_is_not_divergence():
    assert not train_natively("train.l2=1e7 train.epochs=2").diverged_at


@pytest.mark.parametrize(
    ("line", "topics"),
    [
        ("optimizer=momentum", []),
        ("optimizer=momentum train.schedule=cosine", ["learning rate is applied"]),
        ("optimizer=adam", ["eps", "Adam's eps is added"]),
        ("optimizer=adam optimizer.eps=0.001", ["Adam's eps is added"]),
        ("optimizer=rmsprop", ["eps", "RMSprop's eps is added", "rho"]),
        ("optimizer=sgd model.norm=layer", ["LayerNorm's eps"]),
        ("optimizer=sgd model=neuron model.norm=batch model.dropout=0.5", []),
        ("optimizer=sgd train.class_weight=balanced", []),
        ("optimizer=sgd train.class_weight=balanced dataset=wine", ["weighted loss is divided by"]),
    ],
)
def test_only_the_conventions_that_matter_are_listed(line, topics):
    listed = [
        convention.topic
        for convention in native_conventions(trial_for(f"mode=native train.shuffle=false {line}"))
    ]
    assert listed == ["initial weights", "initial biases", *topics]
