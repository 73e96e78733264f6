"""Files that are no models, and saved Keras models that need their author's code."""

import zipfile

import pytest
from networks.built import in_keras, in_torch

from lockstep.check.check import load
from lockstep.check.convert import convert
from lockstep.check.ports.batches import InputOptions
from lockstep.check.side import Side
from lockstep.errors import BadInput

pytestmark = pytest.mark.slow
DOUBLE = "class Double(Layer):\n    def call(self, x): return 2 * x\n"
REGISTERED = f"@keras.saving.register_keras_serializable()\n{DOUBLE}"
WITH_LAMBDA = in_keras("Dense(1), Lambda(lambda x: 2 * x)")
WITH_LAYER = in_keras("Dense(1), Double()")


def error_for(file, processes):
    """Return the error of a check, in a process that may have Keras loaded already."""
    running = processes.for_files([file.with_suffix(".keras")])
    with pytest.raises(BadInput) as caught:  # noqa: PT012
        load(running, [file])
        Side.build(running[0])
    assert len(str(caught.value)) < 400
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("net.pt", 'load_state_dict(torch.load("net.pt"))'),
        ("net.PTH", "PyTorch checkpoint"),
        ("net.safetensors", "holds weights, and no model"),
        ("net.msgpack", "It holds Flax weights"),
        ("net.onnx", "exported graph"),
        ("net.weights.h5", 'model.load_weights("net.weights.h5")'),
        ("net.bin", "neither Python code nor a saved Keras model"),
        ("net.keras", "It is damaged"),
        ("net.h5", "If it is damaged"),
    ],
)
def test_a_file_that_is_no_model(name, words, processes, tmp_path):
    (file := tmp_path / name).write_bytes(bytes(range(200)))
    assert words in error_for(file, processes)


def test_an_archive_without_a_model(processes, tmp_path):
    with zipfile.ZipFile(file := tmp_path / "net.keras", "w") as archive:
        archive.writestr("notes.txt", "")
    assert "Keras can't load it" in error_for(file, processes)


@pytest.mark.parametrize("name", ["net.keras", "net.h5"])
@pytest.mark.parametrize(
    ("code", "words"),
    [(WITH_LAMBDA, "safe_mode=False"), (WITH_LAYER + DOUBLE, 'custom_objects={"Double": Double}')],
    ids=["lambda", "layer"],
)
def test_a_saved_model_that_needs_code(code, words, name, processes, tmp_path):
    (script := tmp_path / "save.py").write_text(f"{code}\nbuild().save({str(tmp_path / name)!r})")
    load(processes.for_files([script]), [script])
    error = error_for(tmp_path / name, processes)
    assert "inside build()" in error
    assert words in error


def convert_into(code, out, processes):
    files = [out.with_name("model.py"), out.with_name("port.py")]
    files[0].write_text(in_torch("Linear(4, 1), Function(lambda x: 2 * x)"))
    files[1].write_text(code)
    return convert(processes.for_files(files), files, out, InputOptions(shape=(4,)))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        pytest.param(WITH_LAMBDA, "a Python lambda", marks=pytest.mark.long),
        pytest.param(WITH_LAYER + DOUBLE, "Double", marks=pytest.mark.long),
        (WITH_LAYER + REGISTERED.replace("()", "('mine', 'Twice')", 1), "Double|Twice"),
        pytest.param(
            in_keras("Dense(1), Rescaling(2.0)", loss="own") + "def own(y, z): return z - y",
            "own",
            marks=pytest.mark.long,
        ),
    ],
    ids=["lambda", "layer", "registered layer", "loss"],
)
def test_convert_refuses_a_keras_file_that_would_not_load(code, words, processes, tmp_path):
    with pytest.raises(BadInput, match=rf"Nothing was written.*uses ({words}).*\.weights\.h5"):
        convert_into(code, tmp_path / "out.keras", processes)
    assert convert_into(code, tmp_path / "out.weights.h5", processes).gap < 1e-5


@pytest.mark.long
def test_convert_writes_a_keras_file_of_built_in_layers(processes, tmp_path):
    out = tmp_path / "out.keras"
    assert convert_into(in_keras("Dense(1), Rescaling(2.0)"), out, processes).gap < 1e-5
    assert processes.check(out, tmp_path / "model.py").passed
