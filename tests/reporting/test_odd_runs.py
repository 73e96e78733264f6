"""Runs with odd names are logged, and one that can't be logged doesn't block the others."""

import os
import shutil
import sys
from unittest.mock import Mock

import pytest
from sample_tables import customers, line_for, saved
from support import assert_whole, config_for, logged_runs

from lockstep.app.cli.main import main
from lockstep.errors import BadInput
from lockstep.reporting.tracking import publish
from lockstep.reporting.tracking.store import Store
from lockstep.results.storage.records import write_format

pytestmark = pytest.mark.usefixtures("no_drawing")

QUICK = "impl=scratch train.epochs=1"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_whose_name_is_latin_1(command, results, tmp_path):
    path = saved(tmp_path, customers().to_csv(index=False), os.fsdecode(b"caf\xe9.csv"))
    sys.stdout.reconfigure(errors="backslashreplace")  # as `main` does, here to pytest's stream
    command(line_for(path, *QUICK.split()))
    [run] = assert_whole(results, parents=1)
    assert run.data.params["dataset.path"] == f"{tmp_path}/caf\\xe9.csv"


def test_a_results_folder_that_mlflow_cannot_address_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"caf\\xe9, since the path is not UTF-8"):
        Store(tmp_path / "caf\udce9")
    assert not list(tmp_path.iterdir())


def test_long_names_get_experiments_of_their_own(command, results, tmp_path):
    path, names = saved(tmp_path, customers()), ["a" * 600, "a" * 599 + "b", "表" * 100]
    for name in names:
        command(line_for(path, *QUICK.split(), f"dataset.name='{name}'"))
    runs = assert_whole(results, parents=3)
    assert [run.data.params["dataset"] for run in runs] == names
    assert len({run.info.experiment_id for run in runs}) == 3


def test_an_implementation_needs_a_name_that_fits_a_folder(command, results):
    target = "_target_=scratch_impl.trainer.ScratchTrainer"
    command(f"{QUICK} +impl.{'a' * 227}.{target}")
    assert_whole(results, parents=2)
    with pytest.raises(BadInput, match="at most 227 bytes"):
        config_for(f"+impl.{'a' * 228}.{target}")


@pytest.fixture
def wine_goes_to_s3(results, empty_store, monkeypatch):
    """Without boto3, so that logging fails before any connection is made."""
    monkeypatch.setitem(sys.modules, "boto3", None)
    write_format(results)
    shutil.copy(empty_store, results)
    Store(results).client.create_experiment("wine", "s3://bucket/wine")


@pytest.mark.usefixtures("wine_goes_to_s3")
def test_a_run_that_cannot_be_logged_is_reported_by_its_own_command(
    command, results, monkeypatch, capsys
):
    command(f"-m {QUICK} dataset=wine,diabetes", status=1)
    [run] = command.ending.outcomes[0].runs
    assert f"error: 1 run could not be logged (runs/{run.name}): " in command.printed
    assert "boto3" in command.printed
    assert "Verdicts: 2 not compared." in command.printed

    command(f"{QUICK} seed=1")
    assert "could not be logged" not in command.printed
    monkeypatch.setattr("lockstep.reporting.tracking.server.serve", serve := Mock())
    assert main(["ui", "--results", str(results), "--port", "0"]) == 0
    assert serve.called
    assert f"warning: 1 run could not be logged (runs/{run.name})" in capsys.readouterr().err
    client, runs = logged_runs(results)
    assert [logged.info.status for logged in runs] == ["KILLED", "FINISHED", "FINISHED"]

    client.delete_experiment(runs[0].info.experiment_id)
    command(f"{QUICK} seed=2")
    assert_whole(results, parents=4)


@pytest.mark.usefixtures("wine_goes_to_s3")
def test_retrying_failed_runs_has_a_time_budget(command, results, monkeypatch):
    command(f"-m {QUICK} dataset=wine seed=0,1", status=1)
    monkeypatch.setattr(publish, "SECONDS_FOR_RETRIES", 0)
    publisher = publish.Publisher(results)
    publisher.log_job = Mock(wraps=publisher.log_job)
    publisher.log_pending_runs()
    assert publisher.log_job.call_count == 1


def test_a_comparison_is_logged_even_if_one_of_its_runs_cannot_be(command, results):
    [earlier] = command(QUICK).runs
    (earlier.folder / "config.yaml").unlink()
    (results / "mlflow.db").unlink()
    command("impl=torch train.epochs=1")
    states = [(run.info.status, run.data.tags["verdict"]) for run in logged_runs(results)[1]]
    assert states == [("KILLED", "not compared"), ("FINISHED", "agree")]

    assert command(f"-m {QUICK}").skipped  # which writes the config again
    assert [run.data.tags["verdict"] for run in assert_whole(results, parents=2)] == ["agree"] * 2
