"""`check` on hand-written networks: injected faults, and correct networks that raise no alarm."""

import random
import re
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from networks.injected_faults import ANY, FAULTS, GUARDED, LATE_FAULTS, UNLISTED, at_start_of_step
from networks.styles import IN_FLOAT32, MIXED_PRECISION, STYLES, network, source
from numpy.testing import assert_allclose

from lockstep.check.handwritten.config import LayerConfig, ReferenceConfig
from lockstep.check.handwritten.declaration import read_declaration
from lockstep.check.handwritten.diagnose import FLOAT32, check_handwritten
from lockstep.check.handwritten.probes import short_probes
from lockstep.check.handwritten.reference import train
from lockstep.check.handwritten.user_function import UserFunction
from lockstep.check.process.user_file import Source, UserFile
from lockstep_spec import Batch, Network, Optimizer, Spec, State, Steps
from scratch_impl.activations import ACTIVATIONS
from scratch_impl.trainer import ScratchTrainer

LONG = pytest.mark.long
FINDINGS = {"bias averaged, weights summed": 2, "Keras' RMSprop in full": 3}
ENDINGS = [("bce", 1, ""), ("bce", 3, ""), ("crossentropy", 2, ""), ("crossentropy", 5, "")]
ENDINGS += [("mse", 1, ""), ("mse", 3, ""), ("mse", 2, "sigmoid"), ("mse", 3, "softmax")]


class InThisProcess:
    """Stands in for `UserProcess`, which saves starting one."""

    def __init__(self, path, text, seconds=10):
        path.write_text(text)
        self.name, self.file = path.name, UserFile(seconds)
        self.file.load(Source(path))

    def call(self, function, *arguments):
        return function(self.file, *arguments)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return partial(InThisProcess, tmp_path / "mine.py")


@pytest.fixture
def checked(load, request):
    """Return a function that checks a file's text. Only long tests default to the full run."""
    default = 200 if request.node.get_closest_marker("long") else 8
    return lambda text, steps=default: check_handwritten(load(text), steps).report


def names(report, fault):
    return any(re.search(fault.pattern, finding.cause or "") for finding in report.findings)


def with_faults(line, *names):
    return source(network(line), "rows", *(edit for name in names for edit in FAULTS[name].edits))


def cases(faults, quick=""):
    """Return each fault on each of its networks. One network of each is a quick test.

    Only the faults whose names start with `quick` have a quick test at all.
    """
    return [
        pytest.param(
            name,
            line,
            marks=[] if name.startswith(quick) and index == turn % len(fault.networks) else [LONG],
        )
        for turn, (name, fault) in enumerate(faults.items())
        for index, line in enumerate(fault.networks)
    ]


@pytest.mark.parametrize(("name", "line"), cases(FAULTS))
@pytest.mark.slow
def test_an_injected_fault_gets_its_cause_and_no_other(name, line, checked):
    report = checked(source(network(line), "rows", *FAULTS[name].edits))
    assert (report.verdict, names(report, FAULTS[name])) == (FAULTS[name].kind, True), report
    assert len(report.findings) == FINDINGS.get(name, 1), report


@pytest.mark.parametrize(("name", "line"), cases(UNLISTED, quick=("slope", "capped", "largest")))
@pytest.mark.slow
def test_an_unknown_fault_gets_its_place_and_no_cause(name, line, checked):
    [finding] = checked(source(network(line), "rows", *UNLISTED[name].edits)).findings
    assert (finding.kind, finding.cause) == ("bug", None)
    assert UNLISTED[name].pattern in f"{finding.phase} {finding.layer}"
    assert re.search(r"differs by up to \d", finding.fix)


@pytest.mark.parametrize(("name", "line"), cases(LATE_FAULTS))
@pytest.mark.parametrize("precision", ["", pytest.param(IN_FLOAT32, marks=LONG)], ids=["64", "32"])
@pytest.mark.slow
def test_a_late_fault_gets_its_step_or_batch_size(name, line, precision, checked):
    report = checked(source(network(line), "rows", *LATE_FAULTS[name].edits) + precision, 200)
    assert (report.verdict, names(report, LATE_FAULTS[name])) == (LATE_FAULTS[name].kind, True), (
        report
    )
    assert len(report.findings) == 1 + bool(precision), report


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("if done >= 59: x = x * (1 + 1e-7)", "begins at step 60,"),
        ("if done == 4: y = 1 - y", "begins at step 5,"),
        ("if done >= 16: x = x * np.nan", "step 17, after which .* NaN"),
        ("if len(x) > 40: y = y[::-1]", "matches on a batch of 40 rows, but on 41 rows"),
    ],
)
def test_an_unknown_late_fault_gets_its_beginning(code, expected, checked):
    texts = at_start_of_step(code)
    text = source(network("4-5-3 tanh crossentropy sgd"), "rows", texts[:2], texts[2:])
    [finding] = checked(text, 200).findings
    assert (finding.kind, finding.cause) == ("bug", None)
    assert re.search(expected, finding.fix)


def test_early_and_late_faults_are_reported_together(checked):
    edits = [FAULTS["half"], FAULTS["no derivative"], LATE_FAULTS["first 8 rows"]]
    edits.append(LATE_FAULTS["ascends"])
    text = source(network("3-4-1 tanh mse sgd"), "rows", *(e for f in edits for e in f.edits))
    report = checked(text)
    assert [names(report, fault) for fault in edits] == [True] * 4, report
    assert len(report.findings) == 4


@LONG
def test_200_pairs_of_faults(checked, load):
    """A pair counts only if each fault changes the numbers, which one may hide from the other."""

    def trained_weights(line, *faults):
        process = load(with_faults(line, *faults))
        declared = process.call(read_declaration).config
        result = UserFunction(process, declared, "train").run(short_probes(declared)["steps"])
        return np.concatenate([w.ravel() for w in result.values()]).round(12)

    draw, both, tried = random.Random(0), 0, 0
    while tried < 200:
        pair = draw.sample(sorted(FAULTS), 2)
        a, b = map(FAULTS.get, pair)
        lines = [line for line in a.networks if line in b.networks or b.networks is ANY]
        if not lines or any(x in y or y in x for x, _ in a.edits for y, _ in b.edits):
            continue
        line = draw.choice(lines)
        together = trained_weights(line, *pair)
        if not any(np.array_equal(together, trained_weights(line, name)) for name in pair):
            report = checked(with_faults(line, *pair))
            assert report.verdict == "bug" or "bug" not in (a.kind, b.kind), (pair, report)
            if not (names(report, a) and names(report, b)):
                print(f"Not both named: {pair} in {line}, with the verdict {report.verdict}.")
            both, tried = both + (names(report, a) and names(report, b)), tried + 1
    print(f"Both causes were named in {both} of {tried} pairs.")
    assert both >= 0.9 * tried


@pytest.mark.parametrize(
    ("rest", "pair"),
    [
        ("sigmoid crossentropy sgd", ["tanh's derivative", "bias as one number"]),
        pytest.param("relu crossentropy adam", ["no derivative", "no correction"], marks=LONG),
        pytest.param("tanh crossentropy momentum", ["updated first", "L2"], marks=LONG),
        pytest.param("sigmoid mse adam", ["a for z", "bias averaged twice"], marks=LONG),
    ],
)
def test_the_same_faults_are_named_for_any_number_of_inputs(rest, pair, checked):
    narrow, wide = (checked(with_faults(f"{n}-20-10 {rest}", *pair)) for n in (64, 784))
    assert all(names(wide, FAULTS[name]) for name in pair), wide
    assert wide.findings == narrow.findings


@pytest.mark.parametrize(
    ("line", "faults"),
    [
        (ANY[2], ["tanh's derivative", "no correction"]),
        (ANY[1], ["updated first", "no zero_grad"]),
        (ANY[1], ["decoupled decay", "wrong sign"]),
        (ANY[4], ["bias as one number", "L2 by batch"]),
        (ANY[2], ["Keras' eps", "Keras' Adam"]),
        (ANY[3], ["half", "summed over rows", "no derivative", "bias never updated"]),
    ],
)
@pytest.mark.slow
def test_several_faults_at_once(line, faults, checked):
    report = checked(with_faults(line, *faults))
    assert [name for name in faults if names(report, FAULTS[name])] == faults, report
    assert len(report.findings) == len(faults), report


def test_a_known_fault_is_named_ahead_of_an_unknown_one(checked):
    edits = [*FAULTS["half"].edits, *FAULTS["no derivative in one layer"].edits]
    text = source(network("3-4-4-1 tanh mse sgd"), "rows", *edits)
    text = text.replace("if l == 2 else 1", "** 2 if l == 1 else 1")
    known, unknown, half = checked(text).findings
    assert "half" in half.cause
    assert (known.layer, "left out" in known.cause) == ("dense1", True)
    assert (unknown.layer, unknown.cause) == ("dense0", None)


def test_an_unknown_fault_is_placed_behind_conventions(checked):
    raw = ("delta = delta @ old.T", "delta = (A[-1] - y) @ old.T")
    edits = [*FAULTS["half"].edits, *FAULTS["summed over rows"].edits, raw]
    found = checked(source(network("3-4-1 sigmoid mse sgd sigmoid"), "rows", *edits)).findings
    assert [(each.kind, each.layer) for each in found] == [
        ("bug", "dense0"),
        *[("convention", None)] * 2,
    ]


@pytest.mark.parametrize(
    "count", [pytest.param(20, marks=pytest.mark.slow), pytest.param(400, marks=LONG)]
)
def test_correct_networks_raise_no_bug(count, checked):
    draw, complete = random.Random(count), 0
    for _ in range(count):
        loss, outputs, output = draw.choice(ENDINGS)
        sizes = [*draw.choices([1, 2, 3, 7, 12, 20], k=draw.randint(1, 4)), outputs]
        optimizer = draw.choice(["sgd", "momentum", "nesterov", "rmsprop", "adam", "adamw"])
        line = f"{sizes} {draw.choice([*ACTIVATIONS])} {loss} {optimizer} {output}"
        declared = network(line.replace(", ", "-"))
        declared["optimizer"]["lr"] *= draw.choice([0.1, 1, 1, 10])
        guard = draw.choice(["", "", "np.clip(p, 1e-7, 1 - 1e-7)", "p + 1e-12"]) * (loss != "mse")
        edits = [GUARDED, ("GUARD", f"lambda p: {guard}")] if guard else []
        float32 = draw.choice(["", "", IN_FLOAT32])
        report = checked(source(declared, draw.choice([*STYLES]), *edits) + float32)
        expected = ("convention",) if float32 else ("match", "convention") if guard else ("match",)
        assert report.verdict in expected, report
        complete += "Later steps were not compared" not in " ".join(report.covered)
    print(f"The whole run was compared for {complete} of {count} networks.")
    assert complete >= 0.8 * count


@pytest.mark.parametrize("part", MIXED_PRECISION)
@pytest.mark.parametrize(
    "line",
    [
        ANY[1],
        *(pytest.param(line, marks=LONG) for line in (ANY[2], "784-32-10 relu crossentropy adam")),
    ],
)
def test_any_mix_of_precisions_is_a_convention(part, line, checked):
    report = checked(source(network(line), "rows", *MIXED_PRECISION[part]))
    assert (report.verdict, len(report.findings)) == ("convention", 1), report
    assert report.findings == [FLOAT32] or part == "learning rate", report


def test_float32_is_recognised_in_a_network_of_two_numbers(checked):
    declared = network("1-1 linear mse adam") | {"optimizer": {"name": "adam", "lr": 0.1}}
    assert checked(source(declared, "columns") + IN_FLOAT32).findings == [FLOAT32]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("1-3-1-12-3 softplus bce sgd", "clipped"),
        ("1-1-2-3 gelu bce nesterov", "clipnorm"),
        ("20-3-7-7-2 elu mse rmsprop sigmoid", "clipnorm"),
    ],
)
def test_a_convention_that_only_one_probe_shows_is_named(line, name, checked):
    report = checked(with_faults(line, name))
    assert (report.verdict, names(report, FAULTS[name])) == ("convention", True), report


def test_a_run_that_becomes_chaotic_is_compared_only_that_far(checked):
    declared = network("6-20-20-2 tanh mse rmsprop")
    declared["optimizer"]["lr"] = 0.1
    report = checked(source(declared, "rows") + IN_FLOAT32, 200)
    assert report.findings == [FLOAT32]
    assert "round-off then grows enough to hide a fault" in " ".join(report.covered)


def test_slow_code_gets_a_shorter_run_instead_of_a_timeout(load, monkeypatch):
    monkeypatch.setattr(UserFile, "time_limit", 10)
    process = load(
        source(network(ANY[0]), "rows", ("n = len(x)", "n = len(x); CLOCK[0] += n / 50"))
        + "CLOCK = [0]"
    )
    monkeypatch.setattr("time.monotonic", lambda: process.file.module.CLOCK[0])
    report = check_handwritten(process).report
    assert report.verdict == "match"
    assert "not compared on 257 rows, because it is too slow" in report.covered[1]
    assert re.search("a run of 25 steps.*time limit", report.covered[2])


def test_the_config_keeps_conventions_and_drops_bugs(load):
    text = with_faults("3-4-1 tanh mse sgd", "summed over rows", "no derivative", "wrong sign")
    diagnosis = check_handwritten(load(text), 8)
    assert diagnosis.config == replace(diagnosis.declared, loss_divisor="sum")


def test_a_slightly_different_rate_is_reported(checked):
    text = source(network(ANY[0]), "rows", ("- LR * step", "- 1.0001 * LR * step"))
    [finding] = checked(text).findings
    assert "a learning rate of 0.10001 instead of 0.1" in finding.fix


SCIKIT_LEARN = """
from sklearn.neural_network import MLPClassifier

NETWORK = {"sizes": [5, 8, 3], "activation": "relu", "loss": "crossentropy",
           "optimizer": {"name": "adam", "lr": 0.001}}

def train(weights, batches):
    model = MLPClassifier((8,), shuffle=False)
    model.partial_fit(batches[0][0], batches[0][1].argmax(axis=1), classes=[0, 1, 2])
    del model._optimizer
    model.coefs_, model.intercepts_ = weights[::2], weights[1::2]
    for x, y in batches:
        model.partial_fit(x, y.argmax(axis=1))
    return [each for pair in zip(model.coefs_, model.intercepts_) for each in pair]
"""


def test_scikit_learns_mlp_has_exactly_three_conventions(checked):
    split, l2, eps = checked(SCIKIT_LEARN).findings
    assert {split.kind, l2.kind, eps.kind} == {"convention"}
    assert "more than 200 rows is split" in split.cause
    assert "adds 0.0001 * w to the gradient, divided by the batch size, on the weights" in l2.cause
    assert "eps is added before the bias correction" in eps.cause


def test_a_convention_comes_with_its_equivalent_rate(checked):
    edits = [*FAULTS["half"].edits, *FAULTS["averaged momentum"].edits]
    [finding] = checked(source(network("3-4-1 tanh mse momentum"), "rows", *edits)).findings
    assert "MSE has a half in front and momentum is kept as" in finding.cause
    assert "a learning rate of 0.0025 instead of 0.05" in finding.fix


def test_a_factor_on_one_bias_shows_even_under_adam(checked):
    edit = ("db = delta.sum(axis=0) / n", "db = 2 * delta.sum(axis=0) / n")
    [finding] = checked(source(network("4-1 relu bce adam"), "rows", edit)).findings
    assert finding.cause == "The gradient of the biases alone is multiplied by 2."


@pytest.mark.parametrize("precision", ["", IN_FLOAT32])
def test_a_correct_network_that_diverges_is_still_correct(precision, checked):
    declared = network("3-40-10 relu mse sgd") | {"optimizer": {"name": "sgd", "lr": 10}}
    assert checked(source(declared, "rows", *FAULTS["summed over rows"].edits) + precision).passed


def test_the_optional_keys(checked):
    declared = network("3-4-2 sigmoid mse sgd sigmoid") | {"bias": False, "rows": 1}
    edits = [*FAULTS["bias never updated"].edits, ("n = len(x)", "[n] = [1 for _ in x]")]
    assert checked(source(declared, "rows", *edits)).verdict == "match"


@pytest.mark.parametrize("line", ["3-4-2 elu mse adam", "3-4-4-1 elu bce sgd"])
def test_a_network_without_biases_may_lose_digits_on_tiny_inputs(line, checked):
    text = source(network(line) | {"bias": False}, "rows", *FAULTS["bias never updated"].edits)
    assert checked(text).verdict == "match"


def test_each_function_is_checked_separately(checked):
    line = network("4-5-3 tanh crossentropy sgd")
    edit = ("return run(weights, x)[0].T", "return softmax(run(weights, x)[0]).T")
    [finding] = checked(source(line, "columns", edit)).findings
    assert finding.cause == "In predict(): The output's softmax is applied twice."
    [finding] = checked(source(line, "columns", ("np.sum(dZ", "np.mean(dZ"))).findings
    assert finding.cause.startswith("The bias gradient is divided by the batch size once more")


def test_dropout_in_predictions(checked):
    edit = ("a = F[kind](z)\n", "a = F[kind](z) * (drop(z) if kind == 'tanh' else 1)\n")
    text = source(network("4-5-3 tanh crossentropy sgd"), "columns", edit)
    text += "drop = lambda z: 1\nplain = predict\ndef predict(weights, x):\n    global drop\n"
    text += "    drop = lambda z: 2 * (RANDOM.random(z.shape) < 0.5)\n    p = plain(weights, x)\n"
    text += "    drop = lambda z: 1\n    return p\nRANDOM = np.random.default_rng(0)\n"
    [finding] = checked(text).findings
    assert "Dropout is left in training mode" in finding.cause


def test_a_fault_in_inputs_that_the_search_skips_is_still_found(checked):
    edit = ("dW = A[l].T @ delta / n", "dW = A[l].T @ delta / n; dW[15:] = 0")
    [finding] = checked(source(network("20-4-1 tanh mse sgd"), "rows", edit)).findings
    assert (finding.kind, finding.layer, finding.cause) == ("bug", "dense0", None)


@pytest.mark.parametrize("optimizer", ["nesterov", "rmsprop", "adam"])
def test_the_reference_without_variations_is_scratch_impl(optimizer):
    layers = (LayerConfig(3, 4, "gelu"), LayerConfig(4, 3, "softmax"))
    config = ReferenceConfig(layers, "crossentropy", optimizer, 0.05)
    weights, batches = short_probes(config)["steps"]

    def by_name(weights):
        return {f"dense{index}.{name}": w for (index, name), w in weights.items()}

    network = Network.dense((3, 4, 3), ("gelu",), "crossentropy", "none")
    trainer = ScratchTrainer(Spec(network, Optimizer(optimizer)))
    trainer.load(State(0, by_name(weights), trainer.state().moments, {}))
    for x, y in batches:
        trainer.train(Steps.of(Batch(x, y, 0.05, {}, len(x))))
    for name, ours in by_name(train(config, weights, batches)).items():
        assert_allclose(ours, trainer.state().weights[name], atol=1e-12)
        assert not np.array_equal(ours, by_name(weights)[name])
