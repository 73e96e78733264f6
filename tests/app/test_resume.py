"""Sweeps that are run again, interrupted, or run at the same time."""

import os
import random
import signal
import time
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
from mlflow import MlflowClient
from support import WITH_FAULTS, assert_whole, logged_runs, shell, start, wait_for, weights_in

from lockstep.core import source_hash
from lockstep.results.storage import checksums

pytestmark = pytest.mark.usefixtures("no_drawing")

SWEEP = "-m impl=scratch train.epochs=1"


def trained(command):
    return [bool(job.trained) for job in command.ending.outcomes]


def test_a_sweep_skips_its_finished_jobs_and_a_single_command_does_not(command, results):
    command(f"{SWEEP} seed=0,1")
    assert "Skipped" not in command.printed
    command(f"{SWEEP} seed=0,1,2")
    assert trained(command) == [False, False, True]
    message = "Skipped 2 of 3 jobs that had already finished. To retrain them, add rerun=true."
    assert message in command.printed
    assert "means over seed" in command.printed
    assert len(logged_runs(results)[1]) == 3
    assert command("impl=scratch train.epochs=1 seed=0").trained
    assert command(f"{SWEEP} seed=0 rerun=true").trained
    assert len(logged_runs(results)[1]) == 5


def test_a_finished_job_needs_no_worker_and_keeps_its_verdict(command, workers, monkeypatch):
    line = "-m impl=scratch +impl.mine._target_=faults.in_scratch.SummedBias train.epochs=1"
    verdict = command(line, status=1).verdict
    monkeypatch.setattr(workers, "get", None)
    assert command(line, status=1).verdict == verdict


def test_a_job_is_trained_again_when_its_code_has_changed(command, tmp_path, monkeypatch):
    (tmp_path / "coursework.py").write_text("from its_helpers.conf import Mine\n")
    helper = tmp_path / "its_helpers/conf/__init__.py"
    helper.parent.mkdir(parents=True)
    helper.write_text(
        "import coursework\nfrom scratch_impl.trainer import ScratchTrainer as Mine\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    line = f"{SWEEP} +impl.mine._target_=coursework.Mine"
    assert command(line).trained == ["scratch", "mine"]
    helper.write_text(f"{helper.read_text()}# edited\n")
    source_hash.source_sha256.cache_clear()
    assert command(line).trained == ["mine"]
    monkeypatch.setattr("lockstep.app.pipeline.training.library_versions", lambda: {"numpy": "99"})
    assert command(line).trained == ["scratch", "mine"]


def test_a_job_resumes_from_its_last_finished_trial(command, results, workers, monkeypatch):
    worker, seeds = workers.get("scratch", "scratch_impl.trainer.ScratchTrainer"), []

    def fit(trials, progress, finished, real=worker.fit):
        seeds.append([trial.trial_id.seed for trial in trials])
        if len(seeds) == 2:
            raise KeyboardInterrupt
        return real(trials, progress, finished)

    monkeypatch.setattr("lockstep_spec.stack.MAX_SEEDS", 2)
    monkeypatch.setattr(worker, "fit", fit)
    with pytest.raises(KeyboardInterrupt):
        command(f"{SWEEP} seeds=3")
    assert logged_runs(results)[1] == []
    command(f"{SWEEP} seeds=3")
    assert seeds == [[0], [1, 2], [1, 2]]
    assert_whole(results, parents=1, children=3, epochs=1)


def flip_a_bit(file):
    """Corrupt the file without changing its size or its modification time."""
    content, before = bytearray(file.read_bytes()), file.stat()
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(file):
    file.write_bytes(file.read_bytes()[:100])


DAMAGE = {
    "seed1/weights.npz": truncate,
    "seed1/trial.json": truncate,
    "seed1/trajectory.npz": flip_a_bit,
    "seed1/model.json": Path.unlink,
    "average/predictions.csv": truncate,
}


def test_a_trial_with_a_damaged_file_is_trained_again(command, results):
    line = f"{SWEEP} seeds=2"
    [run] = command(line).runs
    weights, other = weights_in(results), (run.folder / "seed0/trial.json").read_bytes()
    for name, damage in DAMAGE.items():
        damage(file := run.folder / name)
        assert command(line).trained == ["scratch"], file
        assert f"Redoing {file.parent.name} of {run.folder}" in command.printed
        assert weights_in(results) == weights
    assert (run.folder / "seed0/trial.json").read_bytes() == other
    assert command(line).skipped
    assert_whole(results, parents=1, children=2)


def test_a_large_file_is_read_only_if_it_was_touched(tmp_path, monkeypatch):
    file = tmp_path / "trajectory.npz"
    file.write_bytes(bytes(2**21))
    assert not checksums.is_intact(tmp_path)
    checksums.save_checksums(tmp_path)
    monkeypatch.setattr(checksums, "file_sha256", read := Mock(wraps=checksums.file_sha256))
    assert (checksums.is_intact(tmp_path), read.call_count) == (True, 0)
    os.utime(file, (0, 0))
    assert (checksums.is_intact(tmp_path), read.call_count) == (True, 1)
    flip_a_bit(file)
    assert not checksums.is_intact(tmp_path)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("calls", [1, 4, 6, 10, 13, 18])
def test_logging_that_was_killed_is_completed_and_not_doubled(command, results, monkeypatch, calls):
    """From some call on, nothing more reaches the store, as after SIGKILL."""
    calls_made = []

    def killable(method):
        def call(*arguments, **options):
            calls_made.append(method)
            if len(calls_made) > calls:
                raise Killed
            return method(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("create_run", "log_batch", "log_artifact", "set_terminated", "set_tag"):
            patch.setattr(MlflowClient, name, killable(getattr(MlflowClient, name)))
        with pytest.raises(Killed):
            command(f"{SWEEP} seeds=2")
    assert "RUNNING" in [run.info.status for run in logged_runs(results)[1]]
    assert command(f"{SWEEP} seeds=2").skipped
    assert_whole(results, parents=1, children=2, epochs=1)


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param(["impl=scratch", "impl=torch"], id="two"),
        pytest.param(["impl=scratch"] * 8, id="eight alike"),
        pytest.param(
            [f"impl={impl} seed={seed}" for impl in ("scratch", "torch") for seed in range(4)],
            id="eight",
        ),
    ],
)
@pytest.mark.long
def test_commands_started_together_share_a_new_store(results, lines):
    arguments = ("train.epochs=2", "figures=false", f"results={results}")
    processes = [start(*line.split(), *arguments) for line in lines]
    exits = [(process.communicate(timeout=400)[1], process.returncode) for process in processes]
    assert exits == [("", 0)] * len(lines)
    runs = assert_whole(results, parents=len(lines), epochs=2)
    verdict = "agree" if len(set(lines)) > 1 else "not compared"
    assert {run.data.tags["verdict"] for run in runs} == {verdict}


@pytest.mark.long
@pytest.mark.parametrize(
    ("extra", "children"),
    [("", 0), ("impl=[scratch,torch] seeds=2 hydra/launcher=joblib hydra.launcher.n_jobs=2", 2)],
    ids=["basic", "joblib"],
)
def test_a_sweep_killed_twenty_times_matches_an_uninterrupted_one(
    tmp_path, monkeypatch, extra, children
):
    # Each scratch run takes long enough to be shown live.
    monkeypatch.setenv("PYTHONPATH", WITH_FAULTS["PYTHONPATH"])
    slow = "++impl.scratch._target_=faults.in_scratch.Slow"
    sweep = (
        f"-m optimizer=sgd,adam,rmsprop seed=range(0,40,2) train.epochs=10 {slow} {extra}".split()
    )
    killed, alone, rng = tmp_path / "killed", tmp_path / "alone", random.Random(0)
    assert shell(*sweep, f"results={alone}", timeout=1000).returncode == 0

    def wait_for_more(pattern, more):
        before = len(list(killed.glob(pattern)))
        wait_for(lambda: len(list(killed.glob(pattern))) >= before + more, 300, pause=0.005)

    seen = Counter()
    for number in range(20):
        process = start(*sweep, f"results={killed}", start_new_session=True)
        if number % 5 == 0:  # in the start-up, or among the jobs that are skipped
            time.sleep(rng.uniform(1, 8))
        else:
            wait_for_more("runs/*/*/run.json", rng.randint(1, 2))
        children_of_sweep = psutil.Process(process.pid).children(recursive=True)
        if number % 5 in (1, 2):  # in the logging of a run
            wait_for_more("artifacts/*/*", 1)
        elif number % 5:
            time.sleep(rng.uniform(0, 2))
        assert process.poll() is None, "the sweep ended before its last kill"
        name = ("SIGKILL", "SIGTERM", "SIGINT")[number % 3]
        (os.killpg if name == "SIGINT" else os.kill)(process.pid, getattr(signal, name))
        _, err = process.communicate(timeout=60)
        assert process.returncode == (-9 if name == "SIGKILL" else 130), err
        assert not [
            each
            for each in psutil.wait_procs(children_of_sweep, 20)[1]
            if each.status() != "zombie"
        ]
        if (killed / "runs").exists():
            statuses = Counter(run.info.status for run in logged_runs(killed)[1])
            seen += statuses
            print(name, dict(statuses))

    done = shell(*sweep, f"results={killed}", timeout=1000)
    assert (done.returncode, "Skipped" in done.stdout) == (0, True)
    parents = 60 * (2 if children else 3)
    runs = assert_whole(killed, parents, children * parents, epochs=10)
    assert {run.data.tags["verdict"] for run in runs} == {"agree"}
    assert weights_in(killed) == weights_in(alone)
    assert seen["KILLED"], "no kill hit a live run"
