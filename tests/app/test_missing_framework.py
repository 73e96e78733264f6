"""Working where Keras, TensorFlow, PyTorch or JAX is not installed."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from importlib.util import find_spec

import pytest
from support import ROOT, impls, shell

import lockstep
from lockstep.app.cli.main import main
from lockstep.config.frameworks import explain_missing_framework
from lockstep.config.launch import Command
from lockstep.core.shell import install_command
from lockstep.errors import BadInput, warn

pytestmark = pytest.mark.usefixtures("no_drawing")

TWIN = "+impl.twin._target_=scratch_impl.trainer.ScratchTrainer"
HIDE_FRAMEWORKS = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *arguments):
        return None if name in ("keras", "torch") else super().find_spec(name, *arguments)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""


@pytest.fixture
def uninstall(monkeypatch, tmp_path):
    """Return a function that makes libraries look missing in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    warn.cache_clear()

    def hide(*libraries):
        monkeypatch.setattr(
            "lockstep.config.frameworks.find_spec",
            lambda name: None if name in libraries else find_spec(name),
        )

    return hide


@pytest.fixture
def config_dir(tmp_path):
    files = {
        "impl/mine.yaml": "mine:\n  _target_: scratch_impl.trainer.ScratchTrainer\n",
        "experiment/on_torch.yaml": "# @package _global_\ndefaults:\n  - override /impl: torch\n",
    }
    for name, text in files.items():
        (tmp_path / "mine" / name).parent.mkdir(parents=True)
        (tmp_path / "mine" / name).write_text(text)
    return tmp_path / "mine"


@pytest.mark.parametrize(
    ("library", "line", "expected"),
    [
        ("torch", "", ["scratch keras"]),
        ("keras", "impl=all", ["scratch torch"]),
        ("tensorflow", "mode=native", ["scratch torch"]),
        ("torch", "impl=[all,mine]", ["scratch keras mine"]),
        ("torch", "experiment=wrong_gradient", ["scratch keras tutorial"]),
        ("torch", "experiment=pima_optimizers", ["scratch keras"] * 3),
        ("torch", "impl=all,keras", ["scratch keras", "keras"]),
    ],
)
def test_all_skips_it_and_warns_once(library, line, expected, uninstall, config_dir, capsys):
    uninstall(library)
    command = Command(line.split(), "=all," in line, config_dir)
    command.require_implementations()
    assert [" ".join(config.impl) for config in command.configs] == expected
    impl = "torch" if library == "torch" else "keras"
    assert capsys.readouterr().err == (
        f"warning: Skipping impl={impl}: {library} is not installed. "
        f"To install it, run: {install_command(library)}\n"
    )


@pytest.mark.parametrize(
    "line",
    [
        "impl=torch",
        "impl=torch mode=native",
        "impl=[scratch,torch]",
        "impl=[all,torch]",
        "impl.torch.skip_if_missing=false",
        "~impl.scratch ~impl.keras",
        "+impl.other._target_=torch_impl.trainer.TorchTrainer",
        "experiment=on_torch -cd mine",
        "-m impl=scratch,torch",
        "-m impl=scratch,torch hydra/sweeper=optuna",
        "bench impl=torch",
        "export latest --out net.pt",
    ],
)
def test_naming_it_gives_the_install_command(line, uninstall, config_dir, tmp_path, capsys):
    uninstall("torch")
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert err.endswith(
        f": torch is not installed. To install it, run: {install_command('torch')}\n"
    )
    assert (out, len(err.splitlines()), sys.executable in err) == ("", 1, True)
    assert os.listdir(tmp_path) == ["mine"]  # noqa: PTH208


@pytest.mark.parametrize("line", ["impl=jax", "impl=[all,jax]", "export latest --out net.msgpack"])
def test_jax_is_an_extra(line, uninstall, capsys):
    uninstall("jax", "flax", "optax")
    Command([]).require_implementations()
    assert capsys.readouterr().err == ""
    assert main(line.split()) == 2
    assert install_command("jax", "flax", "optax") in capsys.readouterr().err


def test_keras_needs_tensorflow_too(uninstall, capsys):
    uninstall("keras", "tensorflow")
    assert main(["export", "latest", "--out", "net.keras"]) == 2
    message = capsys.readouterr().err
    assert "keras and tensorflow are not installed" in message
    assert install_command("keras", "tensorflow") in message


def test_an_export_for_flax_says_how_to_install_it(uninstall, capsys):
    uninstall("jax", "flax", "optax")
    assert main(["export", "latest", "--out", "net.msgpack"]) == 2
    message = capsys.readouterr().err
    assert "Can't export to .msgpack: jax, flax and optax are not installed" in message
    assert "pip install" in message


def test_a_folder_with_the_librarys_name_is_not_the_library(tmp_path, monkeypatch):
    (tmp_path / "torch").mkdir()
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        assert explain_missing_framework("torch_impl.trainer.TorchTrainer")


@pytest.mark.slow
def test_finding_out_imports_no_framework():
    script = (
        "import sys; from lockstep.config.launch import Command\n"
        "Command([]).require_implementations()\n"
        "assert not {'keras', 'tensorflow', 'torch'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_the_verdict_names_only_what_was_compared(command, uninstall):
    uninstall("keras", "torch")
    outcome = command(f"train.epochs=1 {TWIN}")
    assert outcome.asked == impls(outcome) == list(outcome.config["impl"]) == ["scratch", "twin"]
    assert "agree: scratch and twin did the same computation" in command.printed
    assert "skip_if_missing" not in json.dumps(outcome.config)
    assert command("train.epochs=2").kind == "not compared"


def test_its_earlier_run_is_left_out_of_the_comparison(command, uninstall):
    command("impl=torch train.epochs=1")
    uninstall("torch")
    outcome = command("impl=scratch train.epochs=1")
    assert (impls(outcome), outcome.kind) == (["scratch"], "not compared")
    assert "An earlier torch run is left out of the comparison: torch is not" in command.printed


def test_from_python(uninstall, workers, monkeypatch, capsys):
    monkeypatch.setattr("lockstep.app.api.WorkerPool", lambda logs: workers)
    monkeypatch.setattr("lockstep.app.api.closing", nullcontext)
    uninstall("keras", "torch")
    with pytest.raises(BadInput, match="keras is not installed"):
        lockstep.run(impl="keras")
    result = lockstep.run("train.epochs=1", figures=False, quiet=True)
    assert (result.verdict, list(result.scores.index)) == ("not compared", ["scratch"])
    assert capsys.readouterr().err.count("warning: Skipping impl=") == 2


@pytest.mark.slow
def test_bench_times_the_others(uninstall, capsys):
    uninstall("keras", "torch")
    assert main(["bench", "train.epochs=3", "--repeats", "1", "--json", "--training-only"]) == 0
    out, err = capsys.readouterr()
    assert [list(job["implementations"]) for job in json.loads(out)["jobs"]] == [["scratch"]]
    assert err.count("warning: Skipping impl=") == 2


@pytest.mark.long
def test_a_launchers_processes_skip_it_too(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDE_FRAMEWORKS)
    line = f"-m seed=0,1 train.epochs=1 figures=false {TWIN} hydra/launcher=joblib"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = shell(*line.split(), "hydra.launcher.n_jobs=2", cwd=tmp_path, env=environment)
    assert (done.returncode, "Verdicts: 2 agree." in done.stdout) == (0, True), done.stderr
    warnings = [line.split(":")[1] for line in done.stderr.splitlines()]
    assert warnings == [" Skipping impl=keras", " Skipping impl=torch"]
