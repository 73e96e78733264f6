"""After a training command that did not finish, `predict` must not fall back to an older model."""

import re
import shutil
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, start, wait_for

import lockstep
from lockstep.app.cli.main import main
from lockstep.app.pipeline.task import HydraTask
from lockstep.app.program import program
from lockstep.errors import BadInput
from lockstep.results.storage.commands import list_commands

pytestmark = pytest.mark.usefixtures("no_drawing")

TABLE = "impl=scratch train.epochs=1 dataset=file dataset.path=train.csv dataset.target=status"


@pytest.fixture(autouse=True)
def project(released, results, monkeypatch, empty_store):
    shutil.copy(empty_store, results)
    monkeypatch.setattr("lockstep.app.cli.train.fast_imports", nullcontext)


@pytest.fixture
def cli(capsys):
    """Return a function that runs a command line and returns what it printed."""

    def run(line, status=0):
        capsys.readouterr()
        try:
            actual_status = main(line.split())
        except SystemExit as error:
            actual_status = error.code
        printed = "".join(capsys.readouterr())
        assert actual_status == status, printed
        return printed

    return run


@pytest.fixture
def assert_no_fallback(cli):
    """The message must name the command, and an older run that gives the older predictions."""

    def check(words, results="results", which=("latest", "best")):
        for what in which:
            tail = f"new.csv --out out.csv --results {results}"
            message = cli(f"predict {what} {tail}", status=2)
            assert re.search(f"did not finish: .*{re.escape(words)}", message), message
            assert cli(f"export {what} --out folder --results {results}", status=2) == message
            [older] = re.findall(rf"write (\S+) in place of {what}", message)
            cli(f"predict {older} {tail}")
            expected = pd.read_csv(f"expected/{what}.csv")
            pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected)

    return check


def interrupt_job(number, monkeypatch):
    def call(task, request, run=HydraTask.__call__):
        if request.number == number:
            raise KeyboardInterrupt
        return run(task, request)

    monkeypatch.setattr(HydraTask, "__call__", call)


@pytest.mark.parametrize(
    "line",
    [
        "train.epoch=3",
        "optimizer.lr=-1",
        "seed=1 --multirn",
        "impl.keras._target_=nowhere.Trainer",
        f"{TABLE} dataset.target=Status2",
    ],
)
@pytest.mark.slow
def test_a_command_that_was_refused(line, cli, assert_no_fallback):
    cli(f"{line} results=new/results", status=2)
    assert not Path("new").exists()
    cli(line, status=2)
    assert_no_fallback(line)


@pytest.mark.slow
def test_a_store_that_cant_be_reached(cli, assert_no_fallback, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))  # it is ours, and never listens
        patch.setenv("MLFLOW_TRACKING_URI", "http://{}:{}".format(*closed.getsockname()))
        patch.setattr("lockstep.reporting.tracking.store.CONNECT_TIMEOUT", 0.2)
        cli(f"{TABLE} results=new", status=1)
        cli(TABLE, status=1)
    assert not Path("new").exists()
    assert_no_fallback(TABLE)


@pytest.mark.slow
def test_the_reason_for_a_refusal_is_not_stored(cli):
    table = pd.read_csv("train.csv")
    table.loc[0, "amount"] = "7e777"
    table.to_csv("train.csv", index=False)
    assert "7e777" in cli(TABLE, status=2)
    files = filter(Path.is_file, Path("results").rglob("*"))
    assert not [file for file in files if b"7e777" in file.read_bytes()]


@pytest.mark.parametrize(
    "keys", [{"seed": -1}, {"target": "Status2"}, {"data": pd.DataFrame([[1, 2]], columns=[0, 0])}]
)
@pytest.mark.slow
def test_a_call_from_python_that_was_refused(keys, assert_no_fallback):
    keys = {"data": pd.read_csv("train.csv"), "target": "status", "impl": "scratch"} | keys
    for results in ("new/results", "results"):
        with pytest.raises(BadInput):
            lockstep.run(results=results, **keys)
    assert not Path("new").exists()
    assert_no_fallback("impl=scratch")


@pytest.mark.parametrize("wrong", ["train.epoch=3", "optimizer=none", "dataset.target=Nothing"])
@pytest.mark.slow
def test_a_results_folder_that_a_preset_names(wrong, cli, assert_no_fallback):
    shutil.copytree("results", "other")
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text("# @package _global_\nresults: other\n")
    cli(f"{wrong} impl=scratch experiment=mine -cd conf", status=2)
    assert_no_fallback(wrong, "other", ["latest"])
    cli("predict latest new.csv --out out.csv")


@pytest.mark.slow
def test_a_command_that_is_killed_as_it_starts(assert_no_fallback, results):
    with start("-m", "seed=range(0,500)") as process:
        wait_for(lambda: len(list(results.glob("commands/*/command.json"))) == 2, 60, pause=0.01)
        process.kill()
    assert_no_fallback("seed=range(0,500)")


def test_a_command_whose_record_is_incomplete(cli, results):
    cli("seed=-1", status=2)
    (list_commands(results)[0].folder / "command.json").unlink()
    assert "its record is unreadable" in cli("predict latest new.csv --out out.csv", status=2)


@pytest.mark.slow
def test_a_sweep_that_was_interrupted(cli, assert_no_fallback, monkeypatch, results):
    line = f"-m {TABLE} figures=false seed=5,6"
    with monkeypatch.context() as patch:
        interrupt_job(0, patch)
        cli(line, status=130)
    assert_no_fallback("seed=5,6")
    assert "optimizer.lr=0.05,0.0001" in cli("report")

    with monkeypatch.context() as patch:
        interrupt_job(1, patch)
        cli(line, status=130)
    assert_no_fallback("seed=5,6", which=["latest"])
    printed = cli("predict best new.csv --out out.csv")
    assert re.search(r"only 1 of 2 jobs ended.*\nTrained with: .* seed=5\n", printed)

    cli(line)
    assert " seed=6\n" in cli("predict latest new.csv --out out.csv")


@pytest.mark.parametrize("sweep", ["-m seed=0,1", "experiment=pima_optimizers"])
def test_best_never_goes_back_past_a_sweep_that_was_refused(
    sweep, cli, command, assert_no_fallback
):
    cli(f"{sweep} train.epoch=1", status=2)
    command(TABLE)
    cli("predict latest new.csv --out out.csv")
    assert_no_fallback(sweep, which=["best"])


def test_other_commands_leave_the_latest_model_alone(cli):
    for line in ("--help", "--cfg", "check --template numpy"):
        cli(line)
    for line in (
        "--cfg train.epoch=3",
        "bench train.epoch=3",
        "report nothing",
        "predict latest nothing.csv --out out.csv",
        "predcit latest new.csv --out out.csv",
        "reprot",
    ):
        cli(line, status=2)
    cli("predict latest new.csv --out out.csv")


@pytest.mark.slow
def test_a_wrong_config_is_recorded_without_the_large_libraries(results, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    script = (
        "import sys; from lockstep.app.cli.main import main\n"
        "assert not {'hydra', 'numpy', 'pydantic'} & sys.modules.keys()\n"
        "assert main(['train.epoch=3']) == 2\n"
        "assert not {'pandas', 'sklearn', 'mlflow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert list_commands(results)[0].line == program("train.epoch=3")
