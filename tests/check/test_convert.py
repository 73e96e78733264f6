"""`convert`: trained weights, moved in both directions and then loaded without Lockstep."""

import re
from functools import partial

import numpy as np
import pytest
from ports import plain
from ports.faults import planted
from ports.flax_faults import flax_pairs
from ports.planting import PAIRS
from support import ROOT, shell

from lockstep.app.cli.main import main
from lockstep.check.check import load
from lockstep.check.convert import Refused, convert
from lockstep.check.ports.alignment.outputs import OUTPUT_ACTIVATIONS
from lockstep.check.ports.architecture import compare_architectures
from lockstep.check.ports.batches import InputOptions
from lockstep.check.ports.comparison import Comparison
from lockstep.check.report import Report
from lockstep.check.side import Side, in_parallel

pytestmark = pytest.mark.slow
PAIR_NAMES = sorted(folder.name for folder in PAIRS.iterdir() if (folder / "in_torch.py").exists())
ALWAYS = {("vision_transformer", -1)}
PRETRAINED = ROOT / "tests/ports/pretrained"


def output_for(port, folder):
    return folder / {"in_keras": "out.weights.h5", "in_torch": "out.pt"}.get(
        port.stem, "out.msgpack"
    )


def build(running, files):
    load(running, files)
    return in_parallel(*(partial(Side.build, process) for process in running))


@pytest.mark.parametrize(
    ("name", "order"),
    [
        pytest.param(name, order, marks=[pytest.mark.long] * ((name, order) not in ALWAYS))
        for name in PAIR_NAMES
        for order in (1, -1)
    ],
)
def test_converted_weights_predict_the_same(name, order, processes, tmp_path):
    files = [PAIRS / name / "in_keras.py", PAIRS / name / "in_torch.py"][::order]
    assert_converts(files, processes, tmp_path)


@pytest.mark.parametrize("files", flax_pairs(always="strided_cnn-torch-nnx"))
def test_converted_weights_predict_the_same_with_flax(files, processes, tmp_path):
    assert_converts(files, processes, tmp_path)


def assert_converts(files, processes, tmp_path):
    running = processes.for_files(files)
    comparison = Comparison(*build(running, files), Report(""))
    compare_architectures(comparison, InputOptions())
    batches = comparison.a.batches, comparison.b.batches

    a, _ = build(running, files)
    untrained = a.call(plain.predict, batches[0][0])
    trained_build = a.call(plain.train_and_save, batches[0], tmp_path)
    (trained := tmp_path / files[0].name).write_text(files[0].read_text() + trained_build)
    out = output_for(files[1], tmp_path)
    assert convert(running, [trained, files[1]], out, InputOptions()).gap < 1e-5

    a, b = build(running, [trained, files[1]])
    expected, found = (
        a.call(plain.predict, batches[0][0]),
        b.call(plain.predict, batches[1][0], out),
    )
    assert len(comparison.alignment.pairing.outputs) == len(expected)
    for pair in comparison.alignment.pairing.outputs:
        assert not np.allclose(expected[pair.a], untrained[pair.a], atol=1e-3)
        of_a, of_b = expected[pair.a].ravel()[pair.indices], found[pair.b]
        if pair.activation_of_a:
            of_b = OUTPUT_ACTIVATIONS[pair.activation_of_a](of_b, pair.axis)
        if pair.activation_of_b:
            of_a = OUTPUT_ACTIVATIONS[pair.activation_of_b](of_a, pair.axis)
        np.testing.assert_allclose(of_b, of_a, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("symmetric_padding_with_stride", "padding"),
        ("batch_norm_eps", "use eps=0.001"),
        ("dropout_left_on", "training mode"),
        ("softmax_on_one_side", "softmax"),
    ],
)
def test_a_port_that_would_predict_otherwise_is_refused(fault, cause, processes, tmp_path):
    files = list(planted([fault], tmp_path))
    with pytest.raises(Refused, match=f"(?s)Nothing was written.*{cause}"):
        convert(processes.for_files(files), files, output_for(files[1], tmp_path), InputOptions())


def test_no_file_is_overwritten(tmp_path, capsys):
    (tmp_path / "old.pt").write_text("mine")
    (tmp_path / "model.keras").write_text("mine")
    model, port = str(tmp_path / "model.keras"), str(PAIRS / "lenet/in_torch.py")
    assert main(["convert", model, port, "--out", str(tmp_path / "old.pt")]) == 2
    assert "add --force" in capsys.readouterr().err
    assert main(["convert", port, model, "--out", model, "--force"]) == 2
    assert "is the input file" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine", "mine"]


@pytest.mark.long
def test_the_readme_shows_what_the_commands_print(tmp_path):
    readme = (ROOT / "README.md").read_text("utf-8")
    model, out = "examples/cnn_keras.py", tmp_path / "port.pt"
    checked = shell("check", model, "examples/cnn_port.py", cwd=ROOT)
    assert (checked.returncode, checked.stderr) == (1, "")
    assert checked.stdout.partition("\n\nCovered")[0] in readme
    converted = shell("convert", model, "examples/cnn_port_fixed.py", "--out", out, cwd=ROOT)
    assert (converted.returncode, converted.stderr, out.exists()) == (0, "", True)


@pytest.mark.long
def test_a_refusal_leaves_no_file(tmp_path):
    files = ["examples/cnn_keras.py", "examples/cnn_port.py"]
    done = shell("convert", *files, "--out", tmp_path / "port.pt", cwd=ROOT)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])


@pytest.mark.long
@pytest.mark.parametrize("name", ["resnet50", "distilbert"])
def test_a_pretrained_model_converts_into_keras(name, tmp_path):
    """This downloads the model from Hugging Face. The inputs are real photographs or sentences."""
    files = [PRETRAINED / f"{name}_{framework}.py" for framework in ("torch", "keras")]
    done = shell("convert", *files, "--out", tmp_path / "model.weights.h5")
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    assert float(re.search(r"differ by (\S+) of the largest", done.stdout)[1]) < 1e-5
