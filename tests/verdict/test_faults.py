"""The verdict can fail: injected mistakes are found, each at its step, phase and layer."""

import re

import pytest
from faults import LATE_STEP
from faults.in_scratch import InTwoHalves
from support import CHAOTIC, ROOT, TARGETS, impls, logged_runs, train_by_hand, trial_for, verdict_of

from lockstep.errors import LockstepError
from lockstep.verdict.recorded import all_match

SHORT = "train.epochs=2"
SIGMOID = f"{SHORT} model.activation=sigmoid"
BATCH_NORM = f"{SHORT} model.norm=batch"
# Titanic's 622 training rows make 19 batches of 32, then one of 14.
FAULTS = [
    ("SummedBias", SHORT, 1, "gradient", "dense1"),
    ("StockAdam", SHORT, 1, "update", "dense0"),
    ("ShortBatch", SHORT, 20, "loss", "loss"),
]
LATE = ("Late", CHAOTIC, LATE_STEP, "gradient", "dense2")  # 25 s for each implementation
# Flax's and Optax's own defaults.
STOCK_IN_JAX = [
    ("StockBatchNorm", BATCH_NORM, 1, "forward", "norm0"),
    ("StockLayerNorm", f"{SHORT} model.norm=layer", 1, "forward", "norm0"),
    ("StockGelu", f"{SHORT} model.activation=gelu", 1, "forward", "activation0"),
    ("StockRMSprop", f"{SHORT} optimizer=rmsprop", 1, "update", "dense0"),
]
CASES = [
    *(("scratch", *fault) for fault in FAULTS),
    ("scratch", "WrongDerivative", SIGMOID, 1, "gradient", "activation0"),
    ("torch", "WrongDerivative", SIGMOID, 1, "gradient", "activation0"),
    ("scratch", *LATE),
    ("scratch", "WrongActivation", f"{SHORT} model.hidden=[8,8]", 1, "forward", "activation1"),
    ("scratch", "SlopeAtZero", f"{SHORT} model.hidden=[1,8]", 1, "gradient", "activation1"),
    ("scratch", "RateInFloat32", "optimizer.lr=0.00002", 1, "update", "dense0"),
    ("scratch", "PredictsProbabilities", f"{SHORT} split.test=0", 52, "forward", "outputs()"),
    ("scratch", "ForgetsVelocity", "optimizer=momentum", 40, "update", "dense0"),
    ("scratch", "PredictsProbabilities", SHORT, 40, "forward", "outputs()"),
    ("scratch", "NotANumber", SHORT, 30, "gradient", "dense1"),
    ("scratch", "SummedBias", f"{SHORT} precision=float32", 1, "gradient", "dense1"),
    ("scratch", "BiasedRunningVariance", BATCH_NORM, 1, "forward", "norm0"),
    ("scratch", "NormalisesPredictionsTogether", BATCH_NORM, 40, "forward", "outputs()"),
    ("scratch", "WrongNormGradient", f"{BATCH_NORM} optimizer=sgd", 1, "gradient", "norm0"),
    ("scratch", "NoMaskGoingBack", f"{SHORT} model.dropout=0.2", 1, "gradient", "dropout0"),
    ("scratch", "ClipsEachTensor", f"{SHORT} train.clip_norm=0.1", 1, "update", "dense0"),
]
# Each fault in a framework imports it again, which takes seconds.
LONG_CASES = [
    *((impl, *fault) for fault in FAULTS for impl in TARGETS if impl != "scratch"),
    ("jax", "WrongDerivative", SIGMOID, 1, "gradient", "activation0"),
    # For a table, Keras records no derivatives for the layers' inputs, so only the gradient shows.
    ("keras", "WrongDerivative", SIGMOID, 1, "gradient", "dense0"),
    ("keras", *LATE),
    ("torch", *LATE),
    *(("jax", *fault) for fault in [LATE, *STOCK_IN_JAX]),
    ("scratch", "FastLoopOnly", CHAOTIC, LATE_STEP + 5, "update", None),
    ("torch", "OverTheSumOfWeights", f"{SHORT} train.class_weight=balanced", 1, "loss", "loss"),
    ("torch", "FrozenLayer", f"{SHORT} optimizer=sgd", 1, "gradient", "dense0"),
    ("torch", "NoZeroGrad", SHORT, 1, "gradient", "dense1"),
]


def inject(impl, fault):
    return f"impl.{impl}._target_=faults.in_{impl}.{fault}"


@pytest.mark.parametrize(
    ("impl", "name", "line", "step", "phase", "layer"),
    [*CASES, *(pytest.param(*case, marks=pytest.mark.long) for case in LONG_CASES)],
)
def test_an_injected_fault_is_found(command, results, impl, name, line, step, phase, layer):
    others = "impl=[scratch,torch,jax]" if impl == "jax" else ""
    verdict = command(f"{line} {others} {inject(impl, name)}", status=1).verdict
    assert verdict.kind == "disagree"
    fault = verdict.fault
    assert (fault.odd_one_out, fault.step, fault.difference.phase) == (impl, step, phase)
    assert layer is None or fault.layer == layer
    assert f"disagree: {impl} is the odd one out" in command.printed
    assert f"at step {step}, in the {phase} phase" in command.printed
    assert [run.data.tags["verdict"] for run in logged_runs(results)[1]] == ["disagree"] * 3


def test_the_backward_pass_is_named_whichever_implementation_comes_first(workers):
    line = f"{SIGMOID} impl=[keras,scratch,torch] {inject('scratch', 'WrongDerivative')}"
    verdict = verdict_of(line, workers)
    assert (verdict.fault.difference.tensor, verdict.fault.origin) == (
        "dense0.weight",
        "activation0",
    )
    assert verdict.sentence.endswith("The difference begins in the backward pass of activation0.")


def test_a_subclass_may_keep_gradients_from_one_call_to_the_next():
    trial = trial_for(SHORT)
    assert all_match([train_by_hand(trial), train_by_hand(trial, InTwoHalves)])


def test_naming_the_odd_one_out_needs_a_third_implementation(command):
    two = command(f"{SHORT} impl=[scratch,torch] {inject('scratch', 'SummedBias')}", status=1)
    assert (two.verdict.kind, two.verdict.fault.odd_one_out) == ("disagree", None)
    assert command(f"{SHORT} impl=keras", status=1).verdict.fault.odd_one_out == "scratch"


FLOAT32 = f"{SHORT} precision=float32"
DEEP = "model.hidden=[8,8,8,8,8,8,8,8] model.activation=sigmoid"  # its first gradients are tiny
SUBTLE = [
    ("GradientThatAdamDividesOut", f"{SHORT} dataset=diabetes optimizer.eps=1e-30", 1, "gradient"),
    ("AscendsInFloat32", FLOAT32, 1, "update"),
    ("AscendsInFloat32", f"{FLOAT32} optimizer.lr=0.000001", 1, "update"),
    ("SkipsAStepInFloat32", FLOAT32, 14, "update"),
    ("HalfPrecisionGradients", FLOAT32, 1, "gradient"),
    ("FlushesSmallGradients", f"{FLOAT32} {DEEP}", 1, "gradient"),
    ("NoDecayInFloat32", f"{FLOAT32} optimizer=adamw optimizer.lr=0.0001", 1, "update"),
    ("NoisyGradients", SHORT, 1, "gradient"),
    ("PredictsWithStaleWeights", SHORT, 20, "forward"),
    ("PredictsWithStaleWeights", FLOAT32, 20, "forward"),
    ("WrongOnLateRows", SHORT, 40, "forward"),
    ("WrongOnlyOnce", SHORT, 12, "loss"),
    ("BlowsUpOnlyOnce", SHORT, 12, "loss"),
    ("StopsDroppingOnceItHasPredicted", f"{SHORT} model.dropout=0.2", 21, "loss"),
]


@pytest.mark.parametrize(("name", "line", "step", "phase"), SUBTLE)
def test_a_mistake_that_round_off_could_hide_is_found(workers, name, line, step, phase):
    verdict = verdict_of(f"{line} impl=[scratch,torch] {inject('scratch', name)}", workers)
    assert verdict.kind == "disagree"
    assert (verdict.fault.step, verdict.fault.difference.phase) == (step, phase)
    assert verdict.fault.odd_one_out in ("scratch", None)


def test_a_run_that_differs_from_its_replay_by_round_off_gets_no_verdict(command, results):
    """Another machine would do that too, so it is neither a proven bug nor proven round-off."""
    line = f"{CHAOTIC} train.epochs=20 impl=[scratch,torch]"
    outcome = command(f"{line} {inject('scratch', 'SlightlyOffOnlyOnce')}", status=1)
    assert outcome.verdict is None
    message = "scratch can't reproduce its own run"
    assert message in command.printed
    assert [message in run.data.tags["error"] for run in logged_runs(results)[1]] == [True, True]


def test_a_trainer_that_miscounts_its_steps_gets_no_verdict(workers):
    line = f"{SHORT} impl=[scratch,torch] {inject('scratch', 'StopsCountingAtOne')}"
    with pytest.raises(LockstepError, match=r"scratch miscounts its steps\. It took 40, but"):
        verdict_of(line, workers)


def test_a_later_job_of_a_sweep_does_not_hide_a_disagreement(command):
    classes = f"faults.in_scratch.SummedBias,{TARGETS['scratch']}"
    command(f"-m {SHORT} impl=scratch +impl.mine._target_={classes}", status=1)
    assert re.findall(r"^(\w*agree):", command.printed, re.MULTILINE) == ["disagree", "agree"]


def test_the_fourth_implementation_in_the_docs(command, results, tmp_path, monkeypatch):
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    (tmp_path / "mine.py").write_text(blocks["python"])
    (tmp_path / "impl").mkdir()
    (tmp_path / "impl/mine.yaml").write_text(blocks["yaml"])
    results.mkdir()  # beside impl/, where Hydra could mistake it for a config group
    monkeypatch.syspath_prepend(tmp_path)
    outcome = command("impl=[all,mine]", status=1, config_dir=tmp_path)
    assert impls(outcome) == ["scratch", "keras", "torch", "mine"]
    assert blocks["console"].splitlines()[-1] in command.printed
