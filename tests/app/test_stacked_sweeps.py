"""Jobs of a sweep that train as one stack, and still each have their own run and verdict."""

import errno
import os
import re
import shutil
from pathlib import Path

import pytest
from support import CHAOTIC, TARGETS, WITH_FAULTS, assert_whole, logged_runs, start, weights_in

from lockstep.app.pipeline import live
from lockstep.app.pipeline.live import LiveRun
from lockstep.results.storage.histories import load_history
from lockstep.results.storage.trials import save_trial

pytestmark = pytest.mark.usefixtures("no_drawing")

SWEEP = "-m impl=scratch train.epochs=2"
RATES = "optimizer.lr=0.01,0.02"


@pytest.fixture
def no_logging(monkeypatch):
    """Logging takes most of a short job's time, and other tests look after it."""
    for method in ("log_job", "log_pending_runs"):
        monkeypatch.setattr(f"lockstep.reporting.tracking.publish.Publisher.{method}", lambda *_: 0)


@pytest.fixture
def fits(workers, monkeypatch):
    """The size and the finished positions of each stack that scratch trains."""
    worker, calls = workers.get("scratch", TARGETS["scratch"]), []

    def fit(trials, progress, finished, real=worker.fit):
        calls.append((len(trials), *finished))
        return real(trials, progress, finished)

    monkeypatch.setattr(worker, "fit", fit)
    return calls


def mine(name):
    return f"+impl.mine._target_=faults.in_stacks.{name}"


def trained(command):
    return [bool(job.trained) for job in command.ending.outcomes]


def stack_sizes(command, impl):
    runs = [run for job in command.ending.outcomes for run in job.runs if run.impl == impl]
    return [run.results[0].cost["seeds_in_stack"] for run in runs]


def test_each_job_of_a_stack_has_its_own_run_verdict_and_labels(command, results, fits):
    command(f"{SWEEP} impl=[scratch,torch] {RATES} seed=0,1 +tags.number=${{hydra:job.num}}")
    jobs = command.ending.outcomes
    assert fits == [(4,)]
    assert stack_sizes(command, "torch") == [4] * 4
    assert [(job.trained, job.kind) for job in jobs] == [(["scratch", "torch"], "agree")] * 4
    assert not re.search("Skipped|repeated", command.printed)
    assert len({job.runs[0].results[0].cost["time_train_s"] for job in jobs}) == 1
    logged = {run.data.tags["folder"]: run for run in assert_whole(results, parents=8, epochs=2)}
    for number, job in enumerate(jobs):
        for run in job.runs:
            assert logged[run.name].info.run_name == " ".join([run.impl, *job.overrides])
            assert logged[run.name].data.tags["number"] == str(number)


@pytest.mark.parametrize(
    ("line", "stacks"),
    [
        (f"{RATES} train.l2=0,0.1", [2, 2]),
        (f"{RATES} seeds=2 split.kind=cv split.folds=2", [4, 4]),
        ("seed=range(5)", [2, 3]),
        (f"{RATES} seeds=3", [3, 3]),
        ("seed=0,1 split.seed=${seed}", [1, 1]),
        ("seed=0,1 hydra.job.chdir=true", [1, 1]),
        ("seed=0,1 name=${hydra:runtime.output_dir}", [1, 1]),
        ("seed=0,1 hydra/sweeper=optuna hydra/sweeper/sampler=grid", [1, 1]),
    ],
)
def test_which_jobs_share_a_stack(command, no_logging, fits, monkeypatch, line, stacks):
    monkeypatch.setattr("lockstep_spec.stack.MAX_SEEDS", 4)
    command(f"{SWEEP} {line}")
    assert [size for (size,) in fits] == stacks
    assert all(trained(command))


def test_a_rate_that_diverges_or_stops_early_changes_no_other(command, no_logging, results):
    line = "impl=scratch dataset=diabetes optimizer=sgd train.patience=1 train.epochs=8 seeds=2"
    command(f"-m {line} optimizer.lr=1000,0.0001,0.1", status=1)
    jobs, together = command.ending.outcomes, weights_in(results)
    assert [job.kind for job in jobs] == ["diverged", "not compared", "not compared"]
    assert len({len(load_history(job.runs[0].folder / "seed0").losses) for job in jobs}) == 3
    shutil.rmtree(results / "runs")
    for rate in (0.0001, 0.1):
        command(f"{line} optimizer.lr={rate}")
    assert weights_in(results) == together


def test_a_class_that_takes_one_rate_shares_stacks_only_at_equal_rates(command, no_logging):
    command(f"{SWEEP} {mine('OneRate')} seed=0,1 {RATES}")
    assert (stack_sizes(command, "scratch"), stack_sizes(command, "mine")) == ([4] * 4, [2] * 4)
    assert {job.kind for job in command.ending.outcomes} == {"agree"}


def test_finished_and_repeated_jobs_are_not_trained_again(command, no_logging, results, fits):
    command(f"{SWEEP} seed=1")
    command(f"{SWEEP} seed=0,1,0,2")
    assert trained(command) == [True, False, False, True]
    assert "Skipped 1 of 4" in command.printed
    assert "1 of 4 jobs repeated an earlier job" in command.printed
    command(f"{SWEEP} seed=0,1,0,2 rerun=true")
    assert trained(command) == [True, True, False, True]
    assert fits == [(1,), (3, 1), (3,)]
    weights = weights_in(results)
    assert (len(weights), weights[::2]) == (6, weights[1::2])


def test_a_stack_that_was_half_saved_resumes_to_the_same_bits(
    command, no_logging, results, monkeypatch
):
    def save(folder, **fields):
        if weights_in(results):
            raise KeyboardInterrupt
        save_trial(folder, **fields)

    line = f"-m impl=torch {CHAOTIC} train.epochs=3 optimizer.lr=0.3,0.4,0.5"
    with monkeypatch.context() as patch:
        patch.setattr("lockstep.app.pipeline.fitting.save_trial", save)
        with pytest.raises(KeyboardInterrupt):
            command(line)
    command(line)
    assert trained(command) == [False, True, True]
    assert len(list(results.glob("runs/*/torch.*"))) == 3
    resumed = weights_in(results)
    command(f"{line} rerun=true")
    assert weights_in(results) == sorted(2 * resumed)


def test_a_full_disk_loses_no_job_of_a_stack(command, no_logging, results, tmp_path, monkeypatch):
    def save(folder, **fields):
        if folder.is_relative_to(results):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save_trial(folder, **fields)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr("lockstep.app.pipeline.fitting.save_trial", save)
        command(f"{SWEEP} {RATES}", status=1)
    moves = re.findall(r"training is in (.*)\. Free .* to (.*)", command.printed)
    for rescued, run_folder in moves[:2]:
        shutil.move(Path(rescued, "seed0"), run_folder)
    command(f"{SWEEP} {RATES}")
    assert trained(command) == [False, False]


def test_after_a_stack_fails_only_the_job_that_caused_it_does(command, no_logging):
    command(f"{SWEEP} {mine('RefusesARateOf1')} optimizer.lr=0.01,1,0.02", status=1)
    assert [job.kind for job in command.ending.outcomes] == ["agree", "failed", "agree"]
    assert command.printed.count("A stack of 3 jobs failed, so each trains alone") == 1


def test_a_job_is_replayed_at_its_place_among_other_rates(command, no_logging):
    command(f"{SWEEP} {mine('FirstRateForAll')} {RATES}", status=1)
    first, second = (job.verdict for job in command.ending.outcomes)
    assert (first.kind, second.kind) == ("agree", "disagree")
    assert "at step 1, in the update phase" in second.sentence


def test_round_off_in_a_stack_of_rates_is_drift(command, no_logging):
    line = f"-m impl=[scratch,torch] {CHAOTIC} precision=float32 train.epochs=3"
    command(f"{line} optimizer.lr=0.3,0.31")
    assert {job.kind for job in command.ending.outcomes} == {"drift"}


def test_every_job_of_a_stack_is_live_and_continues_after_an_interrupt(
    command, results, monkeypatch
):
    def update(run, real=LiveRun.update):
        real(run)
        shown = [each for each in logged_runs(results)[1] if "train_loss" in each.data.metrics]
        if [each.info.status for each in shown] == ["RUNNING"] * 2:
            raise KeyboardInterrupt

    line = f"{SWEEP} impl.scratch._target_=faults.in_stacks.SlowStack train.epochs=12 {RATES}"
    with monkeypatch.context() as patch:
        patch.setattr(live, "SECONDS_BETWEEN_UPDATES", 0)
        patch.setattr(LiveRun, "update", update)
        with pytest.raises(KeyboardInterrupt):
            command(line)
    killed = logged_runs(results)[1]
    assert [run.info.status for run in killed] == ["KILLED"] * 2
    command(line)
    finished = assert_whole(results, parents=2, epochs=12)
    assert [run.info.run_id for run in finished] == [run.info.run_id for run in killed]


@pytest.mark.long
def test_sweeps_that_share_jobs_in_opposite_orders_train_each_once(results):
    line = f"{SWEEP} impl.scratch._target_=faults.in_stacks.SlowStack train.epochs=20 figures=false"
    processes = [
        start(*line.split(), f"seed={seeds}", f"results={results}", env=os.environ | WITH_FAULTS)
        for seeds in ("range(12)", "range(11,-1,-1)", "range(8,16)")
    ]
    exits = [(process.communicate(timeout=400)[1], process.returncode) for process in processes]
    assert exits == [("", 0)] * 3
    assert_whole(results, parents=16, epochs=20)
