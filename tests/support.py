"""What several test files share."""

import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from lockstep.app.pipeline.task import JobFactory
from lockstep.config.launch import Command
from lockstep.data.folds import Folds
from lockstep.results.scores import compute_scores
from lockstep.tables.examples import built_in_examples
from lockstep.training.job import Job
from lockstep.training.loop import train
from lockstep.training.stopwatch import Stopwatch
from lockstep.training.workers.pool import MAX_COMPILATIONS, WorkerPool
from lockstep.training.workers.worker import Worker
from lockstep.verdict.trial import compare_trial
from scratch_impl.trainer import ScratchTrainer

ROOT = Path(__file__).resolve().parents[1]
TARGETS = {
    name: f"{name}_impl.trainer.{name.title()}Trainer"
    for name in ("scratch", "keras", "torch", "jax")
}
SLOW = "impl=scratch impl.scratch._target_=faults.in_scratch.Slow"
WITH_FAULTS = {"PYTHONPATH": str(ROOT / "tests")}
# Round-off grows until the runs have nothing in common, within a few hundred of the 1,000 steps.
CHAOTIC = "model.hidden=[16,16] model.activation=tanh optimizer.lr=0.3"


class WarmWorkers(WorkerPool):
    """Keeps the four real workers through the session, while planted ones come and go."""

    def get(self, name, target, threads=1):
        key = (name, target)
        if key in self.running and self.running[key].compilations >= 6 * MAX_COMPILATIONS:
            self.running.pop(key).close()
        if key not in self.running or not self.running[key].alive:
            self.running[key] = Worker(name, target, threads, self.logs / f"{name}.log")
        return self.running[key]

    def close_planted(self):
        for key in self.running.keys() - TARGETS.items():
            self.running.pop(key).close()


class LoggingHere:
    """Stands in for the logging process."""

    process = Mock(poll=lambda: None)

    def __init__(self):
        self.publisher = None

    def call(self, command_folder, request):
        from lockstep.reporting.tracking.publish import Publisher

        self.publisher = self.publisher or Publisher(command_folder.parents[1])
        return getattr(self.publisher, request[0])(*request[1:])


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def config_for(line=""):
    return Command(line.split() if isinstance(line, str) else line).configs[0]


def job_for(line="", table=None):
    config = config_for(line)
    if table is None:
        return JobFactory(ROOT / "unused").job(config)
    return Job(config, Folds(built_in_examples(*table, config.dataset, config.split.group), config))


def trial_for(line="", table=None):
    return job_for(line, table).first_trial


def train_by_hand(trial, build=ScratchTrainer):
    """The job's history from scratch_impl, in this process."""
    return train(build(trial.spec), trial.plan(), trial.data, trial.monitoring, Stopwatch())


def scores_by_hand(line):
    trial = trial_for(line)
    return compute_scores(
        trial.data, "test", trial.spec.network.loss, train_by_hand(trial).test_outputs
    )


def as_line(settings):
    return " ".join(f"{k}={v}".replace(" ", "").replace("'", "") for k, v in settings.items())


def verdict_of(line, workers):
    """The verdict on the job's last trial, with nothing stored or logged."""
    job, histories = job_for(line), {}
    for name, target in job.config.targets.items():
        worker = workers.get(name, target)
        trials = list(map(job.trial, worker.trial_groups(job, job.trial_ids[-1].fold)[-1]))
        histories[name] = worker.fit(trials)[0][-1]
    return compare_trial(trials[-1], histories, job.config.targets, workers).verdict


def start(*arguments, script=ROOT / "run.py", under=(), **options):
    """`python run.py`, as a user starts it."""
    command = [*under, sys.executable, str(script), *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **options)


def shell(*arguments, timeout=300, **options):
    process = start(*arguments, **options)
    out, err = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def wait_for(condition, seconds, pause=0.05):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)


def impls(outcome):
    return [run.impl for run in outcome.runs]


def measures(outcome):
    """Of each implementation's first trial."""
    return {run.impl: run.results[0].metrics for run in outcome.runs}


def logged_runs(results):
    """The store's client, and its runs from the oldest."""
    from lockstep.reporting.tracking.store import Store

    client = Store(results).client
    experiments = [each.experiment_id for each in client.search_experiments()]
    return client, client.search_runs(experiments, order_by=["attributes.start_time ASC"])


def assert_whole(results, parents, children=0, epochs=1):
    """That the store has so many runs, each once, FINISHED and with all its parts."""
    client, runs = logged_runs(results)
    trials = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    assert (len(runs) - len(trials), len(trials)) == (parents, children)
    assert len({run.data.tags["folder"] for run in runs}) == len(runs)
    for run in runs:
        run_id = run.info.run_id
        assert (run.info.status, "test_loss" in run.data.metrics) == ("FINISHED", True)
        is_alone = run in trials and run.data.tags["verdict"] == "not compared"
        assert is_alone or "mlflow.note.content" in run.data.tags
        assert len(client.get_metric_history(run_id, "train_loss")) == epochs
        files = {file.path for file in client.list_artifacts(run_id)}
        own = "trials.csv" if children and run not in trials else "weights.npz"
        assert {"config.yaml", "curves.csv", own} <= files
    assert not list(results.glob("runs/*/*/unlogged*"))
    return runs


def assert_predicts(found, trial, tolerance=1e-9):
    """That predictions for a whole table have a trial's own, at its test rows."""
    own = pd.read_csv(trial / "predictions.csv")
    expected = own.drop(columns=["row", "actual"])
    found = found[expected.columns].iloc[own.row].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=0, atol=tolerance)


def weights_in(results):
    """The bytes of each trial's weights, by job, implementation and trial."""
    found = []
    for file in results.glob("runs/*/*/*/weights.npz"):
        job, run, trial = file.parts[-4:-1]
        with np.load(file) as weights:
            found.append((job, run.split(".")[0], trial, [w.tobytes() for w in weights.values()]))
    return sorted(found)


def by_default_only(chosen, names):
    """Return the names as parameters, of which all but the chosen ones are long."""
    assert set(chosen) <= set(names)
    return [pytest.param(name, marks=[] if name in chosen else pytest.mark.long) for name in names]
