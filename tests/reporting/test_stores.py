"""Finished training survives a store that is shared, lost, full or moved."""

import errno
import os
import re
import shutil
import socket
from pathlib import Path

import pytest
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache
from namespaces import namespace
from servers import Server
from support import WITH_FAULTS, assert_whole, logged_runs, start, trial_for, wait_for

from lockstep.app.cli.main import main
from lockstep.errors import BadInput, StoreError
from lockstep.results.storage.disk_reserve import reserve_disk_space
from lockstep.results.storage.trials import save_trial

pytestmark = pytest.mark.usefixtures("no_drawing")

QUICK = "impl=scratch train.epochs=1"
WAITS = "impl.scratch._target_=faults.in_scratch.WaitsForLeave"


@pytest.fixture
def server(tmp_path_factory, empty_store, monkeypatch):
    """`mlflow server`, as docs/sweeps.md starts it."""
    arguments = "server --backend-store-uri sqlite:///mlflow.db --artifacts-destination artifacts"
    server = Server(tmp_path_factory.mktemp("server"), arguments)
    shutil.copy(empty_store, server.folder)
    server.start()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.port}")
    yield server
    server.stop()


@pytest.mark.long
def test_a_shared_server_that_goes_away_gets_the_runs_later(
    command, results, server, empty_store, monkeypatch
):
    command(f"{QUICK} seed=5")
    assert_whole(results, parents=1)
    assert not (results / "mlflow.db").exists()
    assert len(list(server.folder.glob("artifacts/**/artifacts/weights.npz"))) == 1
    assert len(list(server.folder.glob("artifacts/*/models/*/artifacts/MLmodel"))) == 1

    def stop_and_save(*arguments, **options):
        server.stop()
        save_trial(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr("lockstep.app.pipeline.fitting.save_trial", stop_and_save)
        command(f"-m {QUICK} seed=0,1", status=1)
    store_name = f"The MLflow store http://127.0.0.1:{server.port}"
    assert command.printed.count(f"warning: {store_name} can't be used") == 1
    assert re.search(f"error: {store_name} can't be used: .*refused", command.printed)
    assert "Verdicts: 2 not compared." in command.printed

    with monkeypatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI")
        shutil.copy(empty_store, results)
        command(f"{QUICK} seed=9")
        assert len(logged_runs(results)[1]) == 1, "the server's runs should wait for the server"

    server.start()
    assert main(["ui", "--results", str(results)]) == 0
    assert_whole(results, parents=3)

    with monkeypatch.context() as patch:  # someone logs to the server's database directly
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{server.folder}/mlflow.db")
        command(f"{QUICK} dataset=wine results={server.folder}/theirs")
    command(f"{QUICK} dataset=wine")
    assert len(list(server.folder.glob("theirs/artifacts/**/artifacts/weights.npz"))) == 1
    assert len(list(server.folder.glob("artifacts/**/artifacts/weights.npz"))) == 4


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused"), (True, "no answer within")])
def test_an_unreachable_server_is_reported_before_training(
    command, results, monkeypatch, listens, cause
):
    monkeypatch.setattr("lockstep.reporting.tracking.store.CONNECT_TIMEOUT", 1 if listens else 30)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        address = "{}:{}".format(*silent.getsockname())
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@{address}")
        with pytest.raises(StoreError, match=f"http://{address} can't be used: .*{cause}") as error:
            command(QUICK)
    assert "secret" not in str(error.value)
    assert not (results / "runs").exists()


def test_a_trial_that_finds_the_disk_full_is_saved_elsewhere(
    command, results, tmp_path, monkeypatch
):
    def save(folder, **options):
        if folder.is_relative_to(results):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save_trial(folder, **options)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr("lockstep.app.pipeline.fitting.save_trial", save)
        command(QUICK, status=1)
    assert f"error: No space left on device: {results}" in command.printed
    advice = re.search(
        r"training is in (.*)\. Free some disk space, then move .* to (.*)", command.printed
    )
    for trial in Path(advice[1]).iterdir():
        shutil.move(trial, advice[2])
    assert command(f"-m {QUICK}").skipped
    assert_whole(results, parents=1)


@pytest.mark.parametrize(
    "line", ["dataset=digits model.hidden=[200,100] model.norm=batch", "dataset=line model=neuron"]
)
def test_the_reserved_disk_space_fits_the_trial(command, tmp_path, line):
    line += " train.epochs=31 train.batch_size=null"
    [run] = command(f"impl=scratch {line}").runs
    with reserve_disk_space(tmp_path, [trial_for(line)]) as reserve:
        assert reserve.tell() > sum(file.stat().st_size for file in run.folder.glob("seed0/*"))


@pytest.mark.long
def test_a_real_disk_that_fills_during_training(tmp_path):
    disk, gate = tmp_path / "disk", tmp_path / "gate"
    disk.mkdir()
    sweep = ("-m", *QUICK.split(), WAITS, "seed=0,1", f"results={disk}/results")
    with namespace("--mount") as inside:
        inside.run("mount", "-t", "tmpfs", "-o", "size=30m", "tmpfs", disk)
        seen = inside.root / disk.relative_to("/")
        environment = os.environ | WITH_FAULTS | {"GATE": str(gate), "TMPDIR": str(disk)}
        process = start(*sweep, under=inside.prefix, env=environment)
        wait_for(gate.exists, seconds=100)
        with pytest.raises(OSError, match="No space"):
            (seen / "filler").write_bytes(bytes(30 * 2**20))
        gate.unlink()
        _, err = process.communicate(timeout=200)
        print(err)
        assert (process.returncode, "Traceback" in err) == (1, False)
        assert "No space left on device" in err
        shutil.copytree(seen / "results", tmp_path / "roomy")

    environment = os.environ | WITH_FAULTS | {"GATE": str(gate)}
    process = start(*sweep, f"results={tmp_path}/roomy", env=environment)
    wait_for(gate.exists, seconds=100)
    gate.unlink()
    assert "Skipped 1 of 2 jobs" in process.communicate(timeout=200)[0]
    assert_whole(tmp_path / "roomy", parents=2)


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_folder_keeps_its_artifacts(command, results, tmp_path, how):
    command(f"{QUICK} seeds=2")
    other = tmp_path / "größe 50%20_" / "elsewhere"
    other.parent.mkdir()
    how(results, other)
    before = sorted(results.rglob("*"))
    _artifact_repos_cache.clear()  # this process remembers where each run's artifacts were

    assert main(["report", "--results", str(other)]) == 0
    assert command(f"-m {QUICK} seeds=2 seed=0,2 'results={other}'").trained
    assert command.ending.outcomes[0].skipped
    runs = assert_whole(other, parents=2, children=4)
    assert all(run.info.artifact_uri.startswith(other.as_uri()) for run in runs)
    assert sorted(results.rglob("*")) == before


def test_a_folder_from_a_newer_lockstep_is_left_alone(command, results, capsys):
    command(QUICK)
    assert '"format": 4' in (results / "lockstep.json").read_text()
    (results / "lockstep.json").write_text('{"format": 5}')
    with pytest.raises(BadInput, match="newer Lockstep"):
        command(QUICK)
    for name in ("ui", "report"):
        assert main([name, "--results", str(results)]) == 2
        assert "newer Lockstep" in capsys.readouterr().err


def test_a_sweep_logs_its_finished_jobs_again_after_their_experiment_is_deleted(command, results):
    command(f"-m {QUICK} seeds=2")
    client, runs = logged_runs(results)
    client.delete_experiment(runs[0].info.experiment_id)
    assert command(f"-m {QUICK} seeds=2").skipped
    assert_whole(results, parents=1, children=2)
