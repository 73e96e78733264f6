"""`check` on two models: correct ports, ports with planted faults, and the ways to name a model."""

import numpy as np
import pytest
from networks.built import ALONE, PORTS, in_keras, in_torch
from ports.faults import FAULTS, TRIPLES, planted
from ports.planting import PAIRS, assert_exactly, assert_found
from support import ROOT

from lockstep.errors import BadInput

pytestmark = pytest.mark.slow
LONG = pytest.mark.long
EXAMPLES = ROOT / "examples"
PAIR_NAMES = sorted(folder.name for folder in PAIRS.iterdir() if (folder / "in_torch.py").exists())


@pytest.fixture
def check(processes, tmp_path):
    """Check files with these texts, which are called a.py and b.py."""

    def run(*texts, **options):
        files = [tmp_path / name for name in ("a.py", "b.py")[: len(texts)]]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        return processes.check(*files, **options)

    return run


def every(count, cases):
    """Run one case in `count` by default, and the others among the long checks."""
    return [pytest.param(case, marks=[LONG] * bool(at % count)) for at, case in enumerate(cases)]


@pytest.mark.parametrize(
    ("name", "order"),
    [
        pytest.param(name, order, marks=[LONG] * (order == (-1) ** at))
        for at, name in enumerate(PAIR_NAMES)
        for order in (1, -1)
    ],
)
def test_a_correct_port_has_no_bug(name, order, processes):
    files = [PAIRS / name / "in_keras.py", PAIRS / name / "in_torch.py"][::order]
    report = processes.check(*files, weights=name.startswith("copied"))
    assert report.passed, report
    assert any("So were the gradients" in line and "only to" not in line for line in report.covered)


@pytest.mark.parametrize("name", every(6, FAULTS))
def test_a_planted_fault_is_placed_and_named(name, processes, tmp_path):
    assert_found(processes.check(*planted([name], tmp_path), steps=200), [FAULTS[name]])


@pytest.mark.parametrize("names", every(3, TRIPLES), ids="+".join)
def test_three_faults_are_all_reported(names, processes, tmp_path):
    faults = [FAULTS[name] for name in names]
    assert_found(processes.check(*planted(names, tmp_path), steps=200), faults)


def test_a_line_by_line_port_has_five_conventions(processes):
    report = processes.check(EXAMPLES / "keras_model.py", EXAMPLES / "torch_port.py")
    fixes = ["use eps=1e-07", "before the bias corr", "use eps=0.001", "momentum=0.01", "biased"]
    assert_exactly(report, fixes)
    assert report.verdict == "convention"


def test_with_the_suggested_changes_they_are_gone(processes):
    report = processes.check(EXAMPLES / "keras_model.py", EXAMPLES / "torch_port_aligned.py")
    assert report.verdict == "match", report


def test_the_fixes_are_for_the_second_file(processes):
    report = processes.check(EXAMPLES / "torch_port.py", EXAMPLES / "keras_model.py")
    [finding] = [each for each in report.findings if "momentum=" in each.fix]
    assert finding.fix == "In keras_model.py, use momentum=0.9."
    assert finding.place == "keras_model.py, line 12: layers.BatchNormalization(),"


def test_the_templates_match(processes):
    templates = ROOT / "lockstep/check/templates"
    assert processes.check(templates / "in_keras.py", templates / "in_torch.py").verdict == "match"


@pytest.mark.parametrize("name", PORTS)
def test_every_difference_and_no_other(name, check):
    model, port, patterns = PORTS[name]
    assert_exactly(check(model, port), patterns)


@pytest.mark.parametrize("name", ALONE)
def test_a_file_alone(name, check):
    text, patterns = ALONE[name]
    assert_exactly(check(text), patterns)


def test_weights_that_were_not_transferred_fail_only_on_request(check):
    texts = in_keras("Dense(5, 'tanh'), Dense(1)"), in_torch("Linear(4, 5), Tanh(), Linear(5, 1)")
    assert any("no weights were transferred" in line for line in check(*texts).covered)
    assert_exactly(check(*texts, weights=True), ["No weights were transferred"])


def test_an_output_that_the_port_lacks_is_not_checked(check):
    heads = "ModuleList([Linear(4, 1), Linear(4, 2)])"
    model = in_torch(heads).partition("    P =")[0]
    texts = [
        f"{model}    module.forward = lambda x: {y}\n    return module"
        for y in ("[head(x) for head in module[0]]", "module[0][0](x)")
    ]
    report = check(*texts)
    assert (report.verdict, report.findings) == ("not checked", [])
    assert report.not_checked == [
        "output 2 of a.py, which the other model lacks, and its layers 0.1"
    ]


NETS = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(2, 3, 3), nn.Flatten(), nn.Linear(3 * 5 * 9, 2))
"""
SAVE = """
import keras
from keras.layers import *
keras.Sequential([keras.Input((7, 11, 2)), Conv2D(3, 3), Flatten(), Dense(2)]).save({!r})
def build(): return keras.Sequential([keras.Input((1,)), Dense(1)])
"""


def test_a_saved_model_beside_a_class(check, processes, tmp_path):
    check(SAVE.format(str(tmp_path / "model.keras")))
    (tmp_path / "nets.py").write_text(NETS)
    report = processes.check(tmp_path / "model.keras", tmp_path / "nets.py:Net")
    assert report.verdict == "match", report
    assert "Training was not checked" in report.covered[-1]
    with pytest.raises(BadInput, match="Did you mean Net"):
        processes.check(tmp_path / "nets.py:Nett")


def test_the_inputs_can_be_given_by_their_shape_or_as_data(processes, tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    files = [tmp_path / "nets.py:Net"] * 2
    with pytest.raises(BadInput, match="doesn't say what its inputs look like"):
        processes.check(files[0])
    assert "(11, 2, 7, 11)" in processes.check(*files, shape=(2, 7, 11)).covered[0]
    np.savez(tmp_path / "batch.npz", x=np.random.default_rng(0).normal(size=(6, 2, 7, 11)))
    report = processes.check(*files, data=tmp_path / "batch.npz")
    assert (report.verdict, "from batch.npz" in report.covered[0]) == ("match", True)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.ones((2, 4))}, "has no array x, only images"),
        ({"x": np.ones((2, 4)), "y": np.ones(3)}, "one row for each example"),
        ({"x": np.full((2, 4), np.nan)}, "finite numbers"),
        ({"x": np.array([None])}, "can't be read"),
        ({"x": np.ones((2, 5))}, "Predicting raised RuntimeError"),
    ],
)
def test_unusable_data_gets_a_message(arrays, message, check, tmp_path):
    np.savez(tmp_path / "batch.npz", **arrays)
    with pytest.raises(BadInput, match=message):
        check(in_torch("Linear(4, 1)"), data=tmp_path / "batch.npz")
