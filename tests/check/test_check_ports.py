"""`check` on Keras and PyTorch, alone and side by side."""

import re

import pytest
from networks.built import ALONE, PORTS, in_keras
from networks.styles import network, source
from support import ROOT

from lockstep.check.check import report_on
from lockstep.testing import assert_matches

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def observed(warm_workers, tmp_path_factory):
    """In one process for each framework, which spares loading it for every file."""

    def observe(text, name="a.py"):
        file = tmp_path_factory.mktemp("network") / name
        file.write_text(text)
        worker = "keras" if "import keras" in text else "torch"
        return warm_workers.get(worker, "lockstep.check.subjects.asking.observation_of").call(
            "call", file
        )

    yield observe
    warm_workers.close_planted()


def example(name):
    return (EXAMPLES / f"{name}.py").read_text()


def assert_exactly(report, patterns):
    texts = [f"{each.cause} {each.fix}" for each in report.findings]
    assert [sum(bool(re.search(p, text)) for text in texts) for p in patterns] == [1] * len(
        patterns
    ), report
    assert (len(texts), report.not_checked) == (len(patterns), []), report


def test_a_line_by_line_port_has_the_known_differences(observed):
    report = report_on(observed(example("keras_model")), observed(example("torch_port"), "b.py"))
    fixes = [
        "use eps=1e-07",
        "before the bias corr",
        "use eps=0.001",
        "use momentum=0.01",
        "biased",
    ]
    assert_exactly(report, fixes)
    assert report.verdict == "convention"


@pytest.mark.slow
def test_with_the_suggested_changes_they_are_gone():
    assert_matches(
        EXAMPLES / "keras_model.py", EXAMPLES / "torch_port_aligned.py", conventions=False
    )


def test_the_fixes_are_for_the_second_file(observed):
    report = report_on(observed(example("torch_port")), observed(example("keras_model"), "b.py"))
    assert "In b.py, use momentum=0.9." in [each.fix for each in report.findings]


@pytest.mark.parametrize("name", PORTS)
def test_every_difference_and_no_other(name, observed):
    model, port, patterns = PORTS[name]
    assert_exactly(report_on(observed(model), observed(port, "b.py")), patterns)


@pytest.mark.parametrize("name", ALONE)
def test_a_file_alone(name, observed):
    text, verdict, words = ALONE[name]
    report = report_on(observed(text))
    assert (report.verdict, report.passed) == (verdict, verdict == "convention"), report
    assert any(words in each for each in [*(f.cause for f in report.findings), *report.not_checked])


def test_an_unknown_layer_is_listed_and_the_settings_are_still_compared(observed):
    model = in_keras("Dense(5, 'relu'), Dense(1)", "SGD(0.5)")
    report = report_on(observed(model), observed(ALONE["Mish"][0], "b.py"))
    assert (report.verdict, report.not_checked) == ("not checked", ["Mish 1, in b.py"])
    assert [each.fix for each in report.findings] == ["In b.py, use lr=0.5."]


def test_a_hand_written_network_beside_a_framework(observed):
    by_hand = source(network("4-5-3 relu crossentropy sgd"), "rows", ("/ n\n", "\n"))
    templates = ROOT / "lockstep/check/templates"
    model, port = (
        observed((templates / f"in_{name}.py").read_text()) for name in ("keras", "torch")
    )
    assert report_on(model, port).verdict == "match"
    assert_exactly(report_on(observed(by_hand, "b.py"), port), ['reduction="sum"', "float32"])
