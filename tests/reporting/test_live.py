"""Runs that MLflow shows while they train, and what it shows once they are interrupted."""

import os
import signal
import time

import pandas as pd
import pytest
from support import SLOW, WITH_FAULTS, assert_whole, logged_runs, start, wait_for

from lockstep.app.pipeline import live
from lockstep.app.pipeline.live import LiveRun
from lockstep.reporting.tracker import Tracker
from lockstep.reporting.tracking.publish import Publisher
from lockstep.results.storage.live import load_points
from lockstep.training.trial import TrialId

pytestmark = pytest.mark.usefixtures("no_drawing")


def epochs_logged(client, run):
    return [point.step for point in client.get_metric_history(run.info.run_id, "train_loss")]


@pytest.fixture
def after_each_update(results, monkeypatch):
    """Make every update due, and return a function that registers what to do after each."""
    monkeypatch.setattr(live, "SECONDS_BETWEEN_UPDATES", 0)
    update = LiveRun.update

    def register(action):
        monkeypatch.setattr(LiveRun, "update", lambda self: (update(self), action()))

    return register


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_run_is_running_with_growing_curves_and_ends_with_each_point_once(
    command, results, after_each_update, seeds
):
    seen = []

    def look():
        client, runs = logged_runs(results)
        seen.append([(run.info.status, len(epochs_logged(client, run))) for run in runs])

    after_each_update(look)
    [run] = command(f"{SLOW} train.epochs=25 seeds={seeds}").runs
    partial = {n for runs in seen for status, n in runs if status == "RUNNING" and 0 < n < 25}
    assert len(partial) > 1
    if seeds == 2:  # the first seed's child is complete while the second trains
        assert ["RUNNING", "FINISHED", "RUNNING"] in [[run[0] for run in runs] for runs in seen]
    logged = assert_whole(results, parents=1, children=2 * (seeds - 1), epochs=25)
    history = logged_runs(results)[0].get_metric_history(logged[0].info.run_id, "val_loss")
    curves = pd.read_csv(run.folder / f"seed{seeds - 1}/curves.csv")
    assert [point.value for point in history] == pytest.approx(curves.val_loss.tolist())
    assert not (run.folder / "unfinished.jsonl").exists()


def test_an_interrupted_run_keeps_its_curves_and_is_continued_by_its_sweep(
    command, results, after_each_update
):
    def interrupt():
        raise KeyboardInterrupt

    line = f"-m {SLOW} train.epochs=12"
    after_each_update(interrupt)
    with pytest.raises(KeyboardInterrupt):
        command(line)
    client, [killed] = logged_runs(results)
    epochs = epochs_logged(client, killed)
    assert (killed.info.status, epochs[0]) == ("KILLED", 1)

    (results / "mlflow.db").unlink()
    Publisher(results).log_pending_runs()
    client, [killed] = logged_runs(results)
    assert (killed.info.status, epochs_logged(client, killed)) == ("KILLED", epochs)

    after_each_update(lambda: None)
    command(line)
    [finished] = assert_whole(results, parents=1, epochs=12)
    assert finished.info.run_id == killed.info.run_id


def test_logging_that_has_no_core_of_its_own_stays_out_of_the_timings(command, after_each_update):
    """Each update takes far longer than all the steps together."""
    pauses = []
    after_each_update(lambda: pauses.append(time.sleep(1) if len(pauses) < 2 else None))
    [run] = command(f"{SLOW} train.epochs=12 train.checkpoints=4").runs
    assert len(pauses) > 2
    assert sum(v for name, v in run.results[0].cost.items() if name.startswith("time_")) < 2


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("name", [pytest.param("SIGINT", marks=pytest.mark.long), "SIGKILL"])
def test_a_real_command_that_is_stopped_ends_as_killed(command, results, name):
    command("impl=scratch train.epochs=1")
    arguments = (*SLOW.split(), "train.epochs=1000", f"results={results}")
    process = start(*arguments, env=os.environ | WITH_FAULTS)

    def state():
        client, runs = logged_runs(results)
        return runs[-1].info.status, len(epochs_logged(client, runs[-1])) > 1

    try:
        wait_for(lambda: state() == ("RUNNING", True), seconds=100, pause=0.5)
        process.send_signal(getattr(signal, name))
        process.communicate(timeout=60)
    finally:
        process.kill()
    wait_for(lambda: state() == ("KILLED", True), seconds=30, pause=0.2)


def test_very_long_curves_are_thinned_while_they_grow(tmp_path):
    trial_id = TrialId(None, 0)
    with LiveRun(tmp_path, Tracker(tmp_path)) as run:
        run.start_trials([trial_id])
        run.add_points([[{"epoch": epoch} for epoch in range(1, 100_001)]])
        run._save()
    epochs = [point["epoch"] for point in load_points(tmp_path)[trial_id.name]]
    assert epochs[:1000] == list(range(1, 1001))
    assert (len(epochs) < 6000, epochs[-1] > 99_000) == (True, True)


def test_the_progress_bar_shows_the_loss(command, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    command(f"{SLOW} train.epochs=15")
    assert "loss 0." in command.printed
