"""A program or a command line that follows the docs of commit 8da1974 still works.

The examples are in tests/released/examples.yaml, as that commit had them.
"""

import inspect
import json
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose
from support import ROOT, shell

import lockstep
from lockstep.app.cli.main import main
from lockstep.errors import BadInput, LockstepError
from lockstep.testing import assert_matches

FIXTURES = ROOT / "tests/released"
EXAMPLES = yaml.safe_load((FIXTURES / "examples.yaml").read_text(encoding="utf-8"))
NAMES = yaml.safe_load((FIXTURES / "names.yaml").read_text(encoding="utf-8"))
TESTED_BLOCKS = set()

NOT_RUN = {
    "python -m venv .venv": "It is Python's own command.",
    "source .venv/bin/activate": "It is Python's own script.",
    'python -c "import mlflow, sklearn, pandas, hydra"': "It runs no code of Lockstep's.",
    "python -m pytest": "It runs this suite.",
    "python -m pytest tests/test_frameworks.py": "It runs a part of this suite.",
    "pip install .": "It needs a package index. tests/project/test_install.py installs Lockstep.",
    "export MLFLOW_DISABLE_TELEMETRY=true": "It is MLflow's own setting.",
    "mlflow server --backend-store-uri sqlite:///mlflow.db --artifacts-destination artifacts "
    "--host 127.0.0.1 --port 5000": "test_stores.py starts this server on a free port.",
    "export MLFLOW_TRACKING_URI=http://127.0.0.1:5000": "test_stores.py logs to that server.",
    "ssh -fN -L 5000:127.0.0.1:5000 THAT_MACHINE": "It needs a second machine.",
    "scancel --name lockstep": "It needs Slurm.",
    "python run.py ui": "tests/project/test_released.py runs it on a free port.",
}
ONLY_VALIDATED = {
    "-m seed=0,1,2,3 hydra/launcher=submitit_slurm hydra.launcher.mem_gb=4": (
        "It needs Slurm. `make test-slurm` runs a sweep with this launcher."
    ),
}
# The docs show these lines to end with another status than 0.
STATUSES = {
    "experiment=wrong_gradient": 1,
    '--config-dir my_conf "impl=[all,mine]"': 1,
    "check examples/buggy.py": 1,
    "optimizer.lr=-1": 2,
    "optimizer.rate=1": 2,
}


def arguments_of(line):
    """Return what a line gives to `run.py`, or None if it runs another program."""
    found = re.fullmatch(r'python run\.py ?(.*)|make run(?: ARGS="(.*)")?', line)
    return found and (found[1] or found[2] or "")


def kind_of(line):
    if line in NOT_RUN:
        return "not run"
    if (arguments := arguments_of(line)) is None:
        return line.split()[0]
    first = arguments.partition(" ")[0]
    return first if re.fullmatch("[a-z]+|--help", first) else "train"


def lines_of(kind):
    lines = [line for line in EXAMPLES["commands"] if kind_of(line) == kind]
    return lines if kind in ("make", "pip") else list(dict.fromkeys(map(arguments_of, lines)))


def block(name):
    """Return a block of code, for a test's parameters, and note that it has a test."""
    TESTED_BLOCKS.add(name)
    return EXAMPLES["blocks"][name]


def with_block(name):
    return pytest.mark.parametrize("code", [block(name)], ids=[name])


def execute(code, **names):
    exec(code, names)
    return names


MINE = {"mine.py": block("architecture-1"), "my_conf/impl/mine.yaml": block("architecture-2")}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Work in a folder with the released examples, and with the files that the docs write."""
    for name, text in (EXAMPLES["files"] | MINE).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])


@pytest.fixture
def tables():
    """Invent the tables that the docs name. Their 40 inputs suit the docs' PyTorch network."""
    random = np.random.default_rng(0)
    inputs = pd.DataFrame(random.normal(size=(100, 40)).round(3)).add_prefix("x")
    signal = inputs.x0 + random.normal(size=100)
    customers = inputs.assign(Churn=np.where(signal > 0.5, "Yes", "No"))
    customers.to_csv("telco_churn.csv", index=False)
    customers[["x0", "x1", "Churn"]].to_excel("customers.xlsx", index=False)
    inputs[["x0", "x1"]].assign(mpg=25 + 5 * signal).to_csv("auto_mpg.csv", index=False)
    inputs[:10].to_csv("new.csv", index=False)


def test_no_example_is_left_out():
    assert EXAMPLES["blocks"].keys() == TESTED_BLOCKS
    tested = {"train", "--help", "bench", "check", "export", "predict", "report", "make", "pip"}
    assert set(map(kind_of, EXAMPLES["commands"])) == tested | {"not run"}
    assert NOT_RUN.keys() <= set(EXAMPLES["commands"])
    assert ONLY_VALIDATED.keys() | STATUSES.keys() <= set(map(arguments_of, EXAMPLES["commands"]))


def assert_has(found, expected):
    """Assert that an object has the attributes and the parameters that names.yaml lists."""
    declared = getattr(found, "__dataclass_fields__", {})
    attributes = expected.get("attributes", [])
    assert [name for name in attributes if not hasattr(found, name) and name not in declared] == []
    if "positional" in expected:
        parameters = [name for name in inspect.signature(found).parameters if name != "self"]
        assert parameters[: len(expected["positional"])] == expected["positional"]
    if "keywords" in expected:
        assert set(expected["keywords"]) <= inspect.signature(found).parameters.keys()


@pytest.mark.parametrize("name", NAMES["names"])
def test_a_name_still_imports(name):
    assert_has(pkgutil.resolve_name(name), NAMES["names"][name] or {})


@pytest.mark.long
@pytest.mark.parametrize("framework", NAMES["frameworks"])
def test_a_name_that_needs_a_framework_still_imports(framework):
    code = "import pkgutil, sys; [pkgutil.resolve_name(name) for name in sys.argv[1:]]"
    python(code, *NAMES["frameworks"][framework])


def python(code, *arguments):
    """Run code in a process of its own, as TensorFlow and PyTorch may crash in a shared one."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "KERAS_BACKEND": "tensorflow"}
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@with_block("backpropagation-1")
def test_the_network_by_hand_learns_exclusive_or(code):
    names = execute(code)
    model, x = names["model"], names["x"]
    assert model.predict(x).round(2).tolist() == [[0], [1], [1], [0]]
    assert len(names["losses"]) == 500
    before = model.predict(x)
    model.weights["dense0.bias"][...] = 0
    assert not np.allclose(model.predict(x), before)


@with_block("models-1")
@pytest.mark.slow
def test_training_from_python(code, released, empty_store):
    shutil.copy(empty_store, "results")
    names = execute(code)
    found, frame = names["found"], names["frame"]
    assert (found.verdict, bool(found.explanation)) == ("not compared", True)
    assert found.scores.test_accuracy["scratch"] > 0.8
    assert len(found.curves.loc["scratch"].val_loss) == 20
    predictions = found.predict(frame[100:105])
    assert list(predictions) == ["prediction", "probability_0", "probability_1", "probability_2"]
    assert predictions.prediction.to_dict() == frame.target[100:105].to_dict()


def test_bad_input_raises_the_documented_error():
    with pytest.raises(BadInput) as raised:
        lockstep.run({"optimizer.lr": -1})
    assert isinstance(raised.value, LockstepError)


@pytest.mark.long
def test_a_sweep_from_python(tables, capsys):
    words = ["-m", "optimizer=sgd,adam", {"model.hidden": [4], "train.epochs": 20}]
    keys = {"impl": "scratch", "importance": True, "figures": False}
    found = lockstep.run(*words, data="auto_mpg.csv", target="mpg", quiet=True, **keys)
    assert capsys.readouterr().out == ""
    assert found.scores.index.get_level_values(-1).tolist() == ["scratch", "scratch"]
    assert set(found.importance.index) == {"x0", "x1"}
    assert found.predict(pd.read_csv("new.csv")).shape == (10, 1)


@pytest.mark.long
@with_block("models-2")
def test_loading_a_logged_model(code):
    """The example sets MLflow's address for the whole process, so it gets one of its own."""
    with tarfile.open(FIXTURES / "whole.tar.xz") as archive:
        archive.extractall(filter="data")
    runs = json.loads(Path("expected/runs.json").read_text())
    run_id = next(key for key, run in runs.items() if run["params"]["impl"] == "keras")
    assert main(["report", run_id]) == 0  # It points MLflow's paths at the folder's new place.
    given = "import pandas; frame = pandas.read_csv('new.csv', dtype=str, keep_default_na=False)"
    python(f"{given}\nrun_id = {run_id!r}\n{code.strip()}.to_csv('out.csv', index=False)")
    found, expected = pd.read_csv("out.csv"), pd.read_csv(f"expected/{run_id}.csv")
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-12)


@pytest.mark.long
@with_block("models-3")
def test_loading_exported_networks(code, tables, command):
    command("impl=scratch dataset=file dataset.path=telco_churn.csv dataset.target=Churn")
    for line in [*lines_of("predict"), *lines_of("export")]:
        assert main(shlex.split(line)) == 0
    expected = pd.read_csv("predictions.csv")[["probability_Yes"]]
    imports = ["import keras", "import torch; from torch import nn; torch.set_grad_enabled(False)"]
    for given, part in zip(imports, code.split("\n\n"), strict=True):
        *lines, last = part.splitlines()
        python("\n".join([given, "import numpy", *lines, f"numpy.save('out.npy', {last})"]))
        assert_allclose(np.load("out.npy"), expected, rtol=0, atol=1e-9)


FILLED_IN = """
import numpy as np

def sigmoid(z):
    return 1 / (1 + np.exp(-z))

def predict(weights, x):
    return sigmoid(sigmoid(x @ weights[0] + weights[1]) @ weights[2] + weights[3])

def gradients(weights, x, y):
    hidden = sigmoid(x @ weights[0] + weights[1])
    d_output = (predict(weights, x) - y) / len(x)
    d_hidden = d_output @ weights[2].T * hidden * (1 - hidden)
    return [x.T @ d_hidden, d_hidden.sum(0), hidden.T @ d_output, d_output.sum(0)]

def train(weights, batches):
    for x, y in batches:
        weights = [w - 0.01 * g for w, g in zip(weights, gradients(weights, x, y))]
    return weights
"""


@with_block("check-1")
@pytest.mark.slow
def test_the_outline_of_a_hand_written_network(code):
    """The outline leaves the bodies of its functions to the reader."""
    Path("outline.py").write_text(code + FILLED_IN)
    assert_matches("outline.py", conventions=False)


@pytest.mark.slow
def test_the_buggy_network(capsys):
    [line] = [line for line in lines_of("check") if "buggy" in line]
    assert main([*shlex.split(line), "--json"]) == STATUSES[line]
    found = json.loads(capsys.readouterr().out)
    assert (found["verdict"], found["not_checked"]) == ("bug", [])
    [finding] = found["findings"]
    assert (finding["phase"], finding["layer"], finding["kind"]) == ("gradient", "dense0", "bug")
    assert all(finding[key] for key in ("cause", "fix"))


@with_block("check-2")
@pytest.mark.slow
def test_the_homework(code):
    homework = execute(code)["test_the_homework"]
    homework()
    shutil.copy("examples/buggy.py", "examples/correct.py")
    with pytest.raises(AssertionError, match="dense0"):
        homework()


@pytest.mark.long
def test_the_check_commands(capsys):
    shutil.copy("examples/keras_model.py", "model.py")
    shutil.copy("examples/torch_port.py", "port.py")
    for line in lines_of("check"):
        words, _, file = line.partition(" > ")
        assert main(shlex.split(words)) == STATUSES.get(line, 0), line
        printed = capsys.readouterr().out
        if file:
            Path(file).write_text(printed, encoding="utf-8")


@pytest.mark.long
def test_the_ports(capsys):
    assert main(["check", "examples/keras_model.py", "examples/torch_port.py", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["verdict"], len(found["findings"])) == ("convention", 5)
    assert_matches("examples/keras_model.py", "examples/torch_port_aligned.py", conventions=False)


def test_a_fourth_implementation(command, tmp_path):
    command("impl=[scratch,mine] train.epochs=1", status=1, config_dir=tmp_path / "my_conf")
    for word in ("disagree", "gradient", "dense0.bias"):
        assert word in command.printed


@pytest.mark.long
def test_a_new_activation(tmp_path):
    for package, entry in EXAMPLES["activations"].items():
        shutil.copytree(ROOT / package, package)
        with Path(package, "activations.py").open("a") as file:
            file.write(f"ACTIVATIONS |= {{{entry}}}\n")
    shutil.copy(ROOT / "run.py", tmp_path)  # Beside it, the copies are found first.
    words = ["model.activation=softsign", "train.epochs=2", "figures=false"]
    done = shell(*words, script=tmp_path / "run.py", env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    assert re.search(r"\bagree\b", done.stdout)


def configs_for(words, capsys, status=0):
    """Return the config of each job. `--cfg` validates them as training does, but reads no data."""
    assert main([*words, "--cfg"]) == status
    return list(yaml.safe_load_all(capsys.readouterr().out))


def value_at(config, key):
    for part in key.split("."):
        config = config[part]
    return config


def is_plain_sweep(line):
    return line.startswith("-m") and "hydra/" not in line


# Each job takes Hydra a tenth of a second, so most sweeps wait for the long run.
@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=[pytest.mark.long] if is_plain_sweep(line) else [])
        for line in lines_of("train")
    ],
)
@pytest.mark.slow
def test_a_training_command_is_validated(line, capsys):
    is_refused = STATUSES.get(line) == 2
    configs = configs_for(shlex.split(line), capsys, status=2 if is_refused else 0)
    assert bool(configs) != is_refused
    assert (len(configs) > 1) == line.startswith("-m")


@pytest.mark.long
@pytest.mark.parametrize("line", [line for line in lines_of("train") if line not in ONLY_VALIDATED])
def test_a_training_command_runs(line, tables, command, request, tmp_path):
    """Each runs for two epochs, unless it gives their number."""
    if re.search("dataset=churn|experiment=ads_neuron", line):
        request.getfixturevalue("public_data")
    status = STATUSES.get(line, 0)
    if status == 2:
        assert main(shlex.split(line)) == 2
        return
    words = line.removeprefix("--config-dir my_conf")
    shorter = "" if "train.epochs" in line else "train.epochs=2"
    command(f"{words} {shorter}", status, tmp_path / "my_conf" if words != line else None)
    assert main(["report", "--csv", "table.csv"]) == 0
    verdicts = set(pd.read_csv("table.csv").verdict.dropna())
    is_alone = re.search(r"impl=scratch(?!,)|mode=native", line)
    assert verdicts == {"disagree" if status else "not compared" if is_alone else "agree"}


@pytest.mark.long
@pytest.mark.parametrize("line", lines_of("bench"))
def test_a_bench_command_runs(line, public_data, capsys):
    """Each times one implementation, in one round unless it gives their number."""
    shorter = [] if "--repeats" in line else ["--repeats", "1"]
    assert main([*shlex.split(line), "impl=scratch", *shorter]) == 0
    printed = capsys.readouterr().out
    assert "scratch" in printed
    if "--json" in line:
        assert '"speedup"' in json.dumps(json.loads(printed))


# The test of the exported networks runs the other lines of `export`.
@pytest.mark.parametrize(
    "line",
    [*lines_of("predict"), *lines_of("report")]
    + [line for line in lines_of("export") if "--inputs" not in line],
)
def test_a_command_writes_its_file(line, released):
    words = shlex.split(line)
    assert main(words) == 0
    if "--out" in words:
        assert Path(words[words.index("--out") + 1]).exists()
    else:
        written = {file.name for file in Path().glob("results/commands/*/report.*")}
        assert written == ({"report.html", "report.csv"} if "--csv" in words else {"report.html"})


@pytest.mark.parametrize("name", NAMES["options"])
def test_a_command_keeps_its_options(name, capsys):
    with pytest.raises(SystemExit) as ended:
        main([*name.split()[1:], "--help"])
    assert ended.value.code == 0
    assert set(NAMES["options"][name]) <= set(re.findall(r"-[-\w]+", capsys.readouterr().out))


def test_the_make_targets_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)
    assert {"run", *(line.split()[1] for line in lines_of("make"))} <= set(targets)


def test_the_extras_and_the_script_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = re.findall(r"\[(\w+)\]", " ".join(lines_of("pip")))
    assert {*extras, "slurm", "optuna"} <= project["optional-dependencies"].keys()
    assert pkgutil.resolve_name(project["scripts"]["lockstep"]) is main


def test_every_documented_key_has_a_value_to_try():
    assert {key for settings in NAMES["settings"] for key in settings} == set(EXAMPLES["keys"])


@pytest.mark.parametrize("settings", NAMES["settings"], ids=range(len(NAMES["settings"])))
def test_the_keys_take_their_documented_values(settings, capsys):
    words = [f"{key}={value}".replace("'", "").replace(" ", "") for key, value in settings.items()]
    [config] = configs_for([word.replace("=None", "=null") for word in words], capsys)
    groups = ("impl", "experiment", "dataset", "model", "optimizer")
    plain = {key: value for key, value in settings.items() if key not in groups}
    assert {key: value_at(config, key) for key in plain} == plain
