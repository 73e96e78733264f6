"""`check` on hand-written networks: planted faults, and correct networks that raise no alarm."""

import random
import re
import sys

import numpy as np
import pytest
from networks.plants import ANY, GUARDED, PLANTS, UNLISTED
from networks.styles import IN_FLOAT32, STYLES, network, source
from numpy.testing import assert_allclose

from lockstep.check.check import report_on
from lockstep.check.handwritten.probes import probes_for
from lockstep.check.handwritten.recipe import Layer, Recipe
from lockstep.check.handwritten.reference import trained
from lockstep.check.handwritten.asking import observation_of
from lockstep_spec import Batch, Network, Optimizer, Spec, State, Steps
from scratch_impl.activations import ACTIVATIONS
from scratch_impl.trainer import ScratchTrainer

LONG = pytest.mark.long
FINDINGS = {"bias averaged, weights summed": 2, "Keras' RMSprop in full": 3}
ENDINGS = [("bce", 1, ""), ("bce", 3, ""), ("crossentropy", 2, ""), ("crossentropy", 5, "")]
ENDINGS += [("mse", 1, ""), ("mse", 3, ""), ("mse", 2, "sigmoid"), ("mse", 3, "softmax")]


@pytest.fixture
def observed(tmp_path, monkeypatch):
    """In this process, which spares starting one."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def observe(text):
        (tmp_path / "mine.py").write_text(text)
        return observation_of(tmp_path / "mine.py")

    return observe


@pytest.fixture
def checked(observed):
    return lambda text: report_on(observed(text))


def names(report, plant):
    return any(re.search(plant.words, each.cause or "") for each in report.findings)


def cases(plants):
    """One network for each, by turns, and the others among the long checks."""
    return [
        pytest.param(name, line, marks=[] if at == turn % len(plant.networks) else [LONG])
        for turn, (name, plant) in enumerate(plants.items())
        for at, line in enumerate(plant.networks)
    ]


@pytest.mark.parametrize(("name", "line"), cases(PLANTS))
@pytest.mark.slow
def test_a_planted_fault_gets_its_cause_and_no_other(name, line, checked):
    report = checked(source(network(line), "rows", *PLANTS[name].edits))
    assert (report.verdict, names(report, PLANTS[name])) == (PLANTS[name].kind, True), report
    assert len(report.findings) == FINDINGS.get(name, 1), report


@pytest.mark.parametrize(("name", "line"), cases(UNLISTED))
@pytest.mark.slow
def test_an_unknown_fault_gets_its_place_and_no_cause(name, line, checked):
    [finding] = checked(source(network(line), "rows", *UNLISTED[name].edits)).findings
    assert (finding.kind, finding.cause) == ("bug", None)
    assert UNLISTED[name].words in f"{finding.phase} {finding.layer}"
    assert re.search(r"differs by up to \d", finding.fix)


@LONG
def test_200_pairs_of_faults(checked, observed):
    """Those in which each changes the numbers. A frozen bias hides any fault in its gradient."""

    def numbers(line, edits):
        answers = observed(source(network(line), "rows", *edits)).answers["train"]
        return np.concatenate([each.ravel() for each in answers["steps"].values()]).round(12)

    draw, both, tried = random.Random(0), 0, 0
    while tried < 200:
        a, b = map(PLANTS.get, draw.sample(sorted(PLANTS), 2))
        lines = [line for line in a.networks if line in b.networks or b.networks is ANY]
        if not lines or any(x in y or y in x for x, _ in a.edits for y, _ in b.edits):
            continue
        line, edits = draw.choice(lines), a.edits + b.edits
        if not any(np.array_equal(numbers(line, edits), numbers(line, e.edits)) for e in (a, b)):
            report = checked(source(network(line), "rows", *edits))
            assert report.verdict == "bug" or "bug" not in (a.kind, b.kind), report
            both, tried = both + (names(report, a) and names(report, b)), tried + 1
    print(f"Both causes were named in {both} of {tried} pairs.")
    assert both >= 0.9 * tried


@pytest.mark.parametrize(
    ("line", "plants"),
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
def test_several_faults_at_once(line, plants, checked):
    edits = [edit for name in plants for edit in PLANTS[name].edits]
    report = checked(source(network(line), "rows", *edits))
    assert [name for name in plants if names(report, PLANTS[name])] == plants, report
    assert len(report.findings) == len(plants), report


def test_a_known_fault_is_named_ahead_of_an_unknown_one(checked):
    edits = [*PLANTS["half"].edits, *PLANTS["no derivative in one layer"].edits]
    text = source(network("3-4-4-1 tanh mse sgd"), "rows", *edits)
    text = text.replace("if l == 2 else 1", "** 2 if l == 1 else 1")
    known, unknown, half = checked(text).findings
    assert "half" in half.cause
    assert (known.layer, "left out" in known.cause) == ("dense1", True)
    assert (unknown.layer, unknown.cause) == ("dense0", None)


def test_an_unknown_fault_is_placed_behind_conventions(checked):
    raw = ("delta = delta @ old.T", "delta = (A[-1] - y) @ old.T")
    edits = [*PLANTS["half"].edits, *PLANTS["summed over rows"].edits, raw]
    found = checked(source(network("3-4-1 sigmoid mse sgd sigmoid"), "rows", *edits)).findings
    assert [(each.kind, each.layer) for each in found] == [
        ("bug", "dense0"),
        *[("convention", None)] * 2,
    ]


@pytest.mark.slow
def test_200_correct_networks_raise_no_bug(checked):
    draw = random.Random(0)
    for _ in range(200):
        loss, outputs, output = draw.choice(ENDINGS)
        sizes = [*draw.choices([1, 2, 3, 7, 12, 20], k=draw.randint(1, 4)), outputs]
        optimizer = draw.choice(["sgd", "momentum", "nesterov", "rmsprop", "adam", "adamw"])
        line = f"{sizes} {draw.choice([*ACTIVATIONS])} {loss} {optimizer} {output}"
        guard = draw.choice(["", "", "np.clip(p, 1e-7, 1 - 1e-7)", "p + 1e-12"]) * (loss != "mse")
        edits = [GUARDED, ("GUARD", f"lambda p: {guard}")] if guard else []
        rough = draw.choice(["", "", IN_FLOAT32])
        text = source(network(line.replace(", ", "-")), draw.choice([*STYLES]), *edits) + rough
        report = checked(text)
        expected = ("convention",) if rough else ("match", "convention") if guard else ("match",)
        assert report.verdict in expected, report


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


def test_scikit_learns_mlp_has_exactly_two_conventions(checked):
    l2, eps = checked(SCIKIT_LEARN).findings
    assert (l2.kind, eps.kind) == ("convention", "convention")
    assert (
        "adds 0.0001 * w to the gradient, divided by the batch's rows, on the weights" in l2.cause
    )
    assert "eps is added before the bias correction" in eps.cause


def test_a_convention_comes_with_its_equivalent_rate(checked):
    edits = [*PLANTS["half"].edits, *PLANTS["averaged momentum"].edits]
    [finding] = checked(source(network("3-4-1 tanh mse momentum"), "rows", *edits)).findings
    assert "MSE has a half in front and momentum is kept as" in finding.cause
    assert "a learning rate of 0.0025, in place of 0.05" in finding.fix


def test_a_factor_on_one_bias_shows_even_under_adam(checked):
    edit = ("db = delta.sum(axis=0) / n", "db = 2 * delta.sum(axis=0) / n")
    [finding] = checked(source(network("4-1 relu bce adam"), "rows", edit)).findings
    assert finding.cause == "The gradient of the biases alone is multiplied by 2."


@pytest.mark.parametrize("precision", ["", IN_FLOAT32])
def test_a_right_network_that_diverges_is_still_right(precision, checked):
    declared = network("3-40-10 relu mse sgd") | {"optimizer": {"name": "sgd", "lr": 10}}
    assert checked(source(declared, "rows", *PLANTS["summed over rows"].edits) + precision).passed


def test_the_optional_keys(checked):
    declared = network("3-4-2 sigmoid mse sgd sigmoid") | {"bias": False, "rows": 1}
    edits = [*PLANTS["bias never updated"].edits, ("n = len(x)", "[n] = [1 for _ in x]")]
    assert checked(source(declared, "rows", *edits)).verdict == "match"


def test_each_function_answers_for_itself(checked):
    line = network("4-5-3 tanh crossentropy sgd")
    edit = ("return run(weights, x)[0].T", "return softmax(run(weights, x)[0]).T")
    [finding] = checked(source(line, "columns", edit)).findings
    assert finding.cause == "In predict(): The output's softmax is applied twice."
    [finding] = checked(source(line, "columns", ("np.sum(dZ", "np.mean(dZ"))).findings
    assert finding.cause.startswith("The bias gradient is divided by the rows once more")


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


@pytest.mark.parametrize("norm", ["none", "batch", "layer"])
@pytest.mark.parametrize("optimizer", ["nesterov", "rmsprop", "adam"])
def test_the_reference_without_variations_is_scratch_impl(norm, optimizer):
    order = ("activation",) if norm == "none" else ("norm", "activation")
    hidden = Layer(3, 4, "gelu", has_bias=norm != "batch", order=order, norm=norm)
    recipe = Recipe((hidden, Layer(4, 3, "softmax")), "crossentropy", optimizer, 0.05)
    tensors, batches = probes_for(recipe)["steps"]

    def named(tensors):
        found = {}
        for (at, name), each in tensors.items():
            layer = "dense" if name in ("weight", "bias") else "norm"
            found[f"{layer}{at}.{name.removeprefix('norm_')}"] = each
        return found

    spec = Spec(Network((3, 4, 3), ("gelu",), "crossentropy", norm), Optimizer(optimizer))
    trainer = ScratchTrainer(spec)
    weights = {name: named(tensors)[name] for name in spec.network.weight_shapes}
    statistics = {name: named(tensors)[name] for name in spec.network.statistic_shapes}
    trainer.load(State(0, weights, trainer.state().moments, statistics))
    for x, y in batches:
        trainer.train(Steps.of(Batch(x, y, 0.05, (), len(x))))
    state = trainer.state()
    for name, ours in named(trained(recipe, tensors, batches)).items():
        assert_allclose(ours, (state.weights | state.statistics)[name], atol=1e-12)
        assert not np.array_equal(ours, named(tensors)[name])
