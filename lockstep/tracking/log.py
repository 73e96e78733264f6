"""Filling MLflow from run folders.

An MLflow run is created only when training is over, and is finished in the same breath. So no
interruption or dead worker can leave one RUNNING, and no logging is ever timed.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from mlflow.entities import Metric, Param, RunTag
from mlflow.entities import Run as LoggedRun

from lockstep.comparison.recorded import WeightGaps
from lockstep.comparison.verdict import Verdict
from lockstep.config.schema import flatten
from lockstep.interrupts import uninterrupted
from lockstep.report.style import SMALLEST_GAP, style_of
from lockstep.runs.folder import ARTIFACTS
from lockstep.runs.run import Attempt, Run
from lockstep.tracking.store import Store
from lockstep.training.history import MOST_CURVE_POINTS

LONGEST_TAG = 5000


def log_run(store: Store, run: Run) -> LoggedRun:
    """Log a run, unless the store has it already."""
    experiment = store.experiment(run.attempt.settings["dataset"]["name"])
    folder = f"{run.attempt.job}/{run.folder.name}"
    if logged := store.newest(f"tags.folder = '{folder}'", experiment, deleted_too=True):
        return logged

    history = run.history
    metrics = [
        _metric(name, value) for name, value in (run.scores | history.best | run.cost).items()
    ]
    epochs = history.curves.get("epoch", np.empty(0))
    kept = np.linspace(0, len(epochs) - 1, min(len(epochs), MOST_CURVE_POINTS)).round().astype(int)
    for name in history.curves.keys() - {"epoch"}:
        metrics += [_metric(name, history.curves[name][i], epochs[i]) for i in kept.tolist()]

    status = "FAILED" if history.diverged_at else "FINISHED"
    with _new_run(store, run.attempt, status) as run_id:
        store.client.log_batch(run_id, _finite(metrics))
        for file in filter(Path.exists, (run.folder / name for name in ARTIFACTS)):
            store.client.log_artifact(run_id, str(file))
        store.client.set_tag(run_id, "folder", folder)  # last, so that it marks a whole run
    return store.client.get_run(run_id)


def log_failure(store: Store, attempt: Attempt, message: str) -> None:
    with _new_run(store, attempt, "FAILED") as run_id:
        store.client.set_tag(run_id, "error", message[:LONGEST_TAG])


def log_error(store: Store, run: Run, message: str) -> None:
    store.client.set_tag(log_run(store, run).info.run_id, "error", message[:LONGEST_TAG])


def log_verdict(
    store: Store,
    runs: list[Run],
    verdict: Verdict,
    gaps: dict[str, WeightGaps],
    steps_per_epoch: int,
) -> None:
    """Give every run of a comparison its verdict, in place of any earlier one."""
    logged = {run.impl: log_run(store, run) for run in runs}
    newest = max(runs, key=lambda run: run.attempt.started)
    tags = {
        "verdict": verdict.kind,
        "comparison": logged[newest.impl].info.run_id,
        "mlflow.note.content": f"{verdict.kind}: {verdict.sentence}",
    }
    with uninterrupted():
        for name, run in logged.items():
            if run.info.lifecycle_stage != "active":
                continue
            own_tags, metrics = dict(tags), []
            # MLflow can't replace a curve, so a run keeps the gap of its first comparison.
            if name in gaps and "weight_gap_to" not in run.data.tags:
                own_tags["weight_gap_to"] = gaps[name].to
                metrics = _gap_metrics(gaps[name].by_step, steps_per_epoch)
            run_tags = [RunTag(key, value) for key, value in own_tags.items()]
            store.client.log_batch(run.info.run_id, _finite(metrics), tags=run_tags)


def log_figures(store: Store, runs: list[Run], files: list[Path]) -> None:
    for logged in (log_run(store, run) for run in runs):
        if logged.info.lifecycle_stage == "active":
            for file in files:
                store.client.log_artifact(logged.info.run_id, str(file))


@contextmanager
def _new_run(store: Store, attempt: Attempt, status: str) -> Iterator[str]:
    dataset = attempt.settings["dataset"]["name"]
    params = {"impl": attempt.impl, "dataset": dataset, **flatten(attempt.settings)}
    tags = {
        "verdict": "not compared",
        "job": attempt.job,
        "data_sha256": attempt.data_sha256,
        "split_sha256": attempt.split_sha256,
        "trainer": attempt.target,
        "mlflow.runColor": style_of(attempt.impl).color,
        **{f"version.{library}": version for library, version in attempt.versions.items()},
    }
    name = " ".join([attempt.impl, *attempt.overrides])[:250]
    experiment, client = store.experiment(dataset), store.client
    with uninterrupted():
        run_id = client.create_run(experiment, int(attempt.started * 1000), tags, name).info.run_id
        ending = "FAILED"
        try:
            client.log_batch(run_id, params=[Param(k, str(v)) for k, v in params.items()])
            yield run_id
            ending = status
        finally:
            client.set_terminated(run_id, ending)


def _gap_metrics(by_step: dict[int, float], steps_per_epoch: int) -> list[Metric]:
    by_epoch: dict[int, float] = {}
    for step, gap in by_step.items():
        epoch = math.ceil(step / steps_per_epoch)
        by_epoch[epoch] = max(gap, by_epoch.get(epoch, SMALLEST_GAP))
    curve = [_metric("log10_weight_gap", math.log10(gap), epoch) for epoch, gap in by_epoch.items()]
    return [*curve, _metric("max_weight_gap", max(by_step.values()))] if by_step else []


def _metric(name: str, value: float, epoch: int = 0) -> Metric:
    return Metric(name, float(value), int(time.time() * 1000), int(epoch))


def _finite(metrics: list[Metric]) -> list[Metric]:
    """NaN breaks MLflow's run page, and it stores infinity as a number."""
    return [metric for metric in metrics if math.isfinite(metric.value)]
