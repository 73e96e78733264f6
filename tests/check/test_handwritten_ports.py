"""`check` on two files, of which one or both are hand-written networks."""

import os
import re
import subprocess
import sys
from contextlib import closing

import pytest
from networks.built import in_keras, in_torch
from support import ROOT

from lockstep.check.check import Options, check_in
from lockstep.check.process.client import UserProcess

pytestmark = pytest.mark.slow


def edited(text, *edits):
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text


def template(name):
    return (ROOT / f"lockstep/check/templates/in_{name}.py").read_text()


ADAM = (ROOT / "examples/correct.py").read_text()
TANH = template("numpy")
RELU = edited(
    TANH,
    ('"tanh"', '"relu"'),
    ("np.tanh(x @ w0 + b0)", "np.maximum(x @ w0 + b0, 0)"),
    ("(1 - a**2)", "(a > 0)"),
)
SUMMED = edited(RELU, (" / len(x)", ""))
DECAYED = edited(RELU, ("0.1 * step", "0.1 * (step + 0.01 * w)"))
CLIPPED = edited(RELU, ("0.1 * step", "0.1 * step.clip(-0.05, 0.05)"))
GUARDED = edited(ADAM, ("(p - y) /", "(p.clip(1e-7, 1 - 1e-7) - y) /"))
NARROW_ADAM = edited(ADAM, ("[6, 4, 1]", "[4, 4, 1]"))
LINEARS = "Linear(4, 5), ReLU(), Linear(5, 3)"
KERAS_ADAM = in_keras(
    "Dense(4, 'relu'), Dense(1, 'sigmoid')", "Adam(0.01)", "'binary_crossentropy'"
)

CASES = {
    "itself": (ADAM, ADAM, []),
    "eps": (ADAM, edited(ADAM, ("1e-8", "1e-7")), ["eps is 1e-08 in a.py.*use 1e-08 for it"]),
    "activation": (TANH, RELU, ["bug at dense0.*tanh"]),
    "own bug": (TANH, edited(TANH, ("1 - a**2", "a * (1 - a)")), ["bug at dense0: In b.py: "]),
    "guard": (ADAM, GUARDED, ["convention.*In b.py: Probabilities are clipped"]),
    "the same guard": (GUARDED, GUARDED, []),
    "decay": (DECAYED, RELU, [r"bug.*use a decay of 0.01 \* w"]),
    "clipping": (CLIPPED, RELU, ["bug.*before each update each entry .* clipped to 0.05"]),
    "torch": (RELU, template("torch"), []),
    "torch first": (template("torch"), RELU, []),
    "summed": (SUMMED, template("torch"), ['bug.*reduction="sum"']),
    "summed second": (template("torch"), SUMMED, ["bug.*a loss that is averaged"]),
    "torch's decay": (
        DECAYED,
        in_torch(LINEARS, "SGD(P, 0.1, weight_decay=0.01)", "CrossEntropyLoss()"),
        [],
    ),
    "keras": (RELU, template("keras"), []),
    "keras first": (template("keras"), RELU, []),
    "keras' Adam": (
        KERAS_ADAM,
        NARROW_ADAM,
        ["convention.*use 1e-07 for it", "convention.*add eps before the bias correction"],
    ),
}


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    """Compare two texts in processes that are kept. A framework is loaded only in the last two."""
    with (
        closing(UserProcess(20)) as first,
        closing(UserProcess(20)) as second,
        closing(UserProcess(20)) as keras,
        closing(UserProcess(20)) as torch,
    ):

        def run(*texts):
            folder = tmp_path_factory.mktemp("pair")
            files, processes = [folder / "a.py", folder / "b.py"], []
            for file, text, plain in zip(files, texts, (first, second), strict=True):
                file.write_text(text)
                framework = keras if "import keras" in text else torch
                processes.append(plain if "NETWORK" in text else framework)
            return check_in(processes, files, Options(steps=20))

        yield run


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=[pytest.mark.long] * ("keras" in each)) for each in CASES]
)
def test_every_difference_and_no_other(name, compare):
    a, b, patterns = CASES[name]
    report = compare(a, b)
    lines = [f"{each.kind} at {each.layer}: {each.cause} {each.fix}" for each in report.findings]
    assert len(lines) == len(patterns), str(report)
    assert all(any(re.search(each, line) for line in lines) for each in patterns), str(report)
    assert report.not_checked == []
    assert re.search("It was first .* by way of that reference", "\n".join(report.covered))


def test_two_hand_written_networks_need_only_numpy(tmp_path):
    large = ("keras", "tensorflow", "torch", "jinja2", "pydantic", "scipy", "sklearn", "pandas")
    for name in large:
        (tmp_path / f"{name}.py").write_text("import os; os._exit(9)")
    script = "import sys, lockstep.testing as t; t.assert_matches(*sys.argv[1:], conventions=False)"
    files = [ROOT / "examples/correct.py"] * 2
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script, *files], env=environment, check=True)
