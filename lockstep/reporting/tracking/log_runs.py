"""Logging a run folder as an MLflow run, with a child run for each trial if there are several.

Every step can be repeated and the status is set last. So a run can be logged again and again while
it trains, and a last time when it has ended, without duplicating anything.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.entities import Run as LoggedRun
from mlflow.exceptions import MlflowException

from lockstep.config.schema import flatten
from lockstep.reporting.style import impl_style
from lockstep.reporting.tracking.lineage import log_dataset, log_model
from lockstep.reporting.tracking.names import MAX_TAG_LENGTH, escape_for_store
from lockstep.reporting.tracking.store import Store
from lockstep.results.run import Run, TrialResult
from lockstep.results.storage.histories import load_curves
from lockstep.results.storage.labels import load_labels
from lockstep.results.storage.live import load_points
from lockstep.results.storage.models import member_folders
from lockstep.results.storage.runs import mean_curves
from lockstep.results.storage.trials import ARTIFACTS, load_result
from lockstep.results.summary.estimates import run_metrics
from lockstep.training.history import MAX_CURVE_POINTS, CurvePoint
from lockstep.training.trial import TrialId
from lockstep_spec import Tensors

MAX_RUN_NAME, MAX_PARAM_LENGTH = 250, 6000
NOT_IN_NAMES = ("dataset=file", "dataset.path=", "dataset.categorical=[]")  # see the Dataset column


class RunLogger:
    """Logs one run folder to a store."""

    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.client, self.run = store, store.client, run
        self.labels = load_labels(run.folder)
        name = self.labels.experiment or run.metadata.settings["dataset"]["name"]
        self.experiment = store.get_or_create_experiment(name)
        self.start_ms = int(run.metadata.started * 1000)

    def find(self) -> LoggedRun | None:
        """Return the MLflow run, even if it has been deleted."""
        query = f"tags.folder = '{self.run.name}'"
        return self.store.newest_run(query, self.experiment.experiment_id, ViewType.ALL)

    def find_children(self, parent_id: str) -> dict[str, LoggedRun]:
        """Return the child runs by the names of their trials, even those that were deleted."""
        query = f"tags.`mlflow.parentRunId` = '{parent_id}'"
        children = self.store.all_runs(query, self.experiment.experiment_id, ViewType.ALL)
        return {child.data.tags.get("folder", "").rpartition("/")[2]: child for child in children}

    def log(self, is_training: bool = False) -> LoggedRun:
        """Log whatever the store doesn't have yet, and return the MLflow run as it was before."""
        run, existing = self.run, self.find()
        if existing and is_active(existing):
            self._update_labels(existing)
        if existing and _is_complete_or_deleted(existing):
            return existing
        unfinished = "FAILED" if run.error else "RUNNING" if is_training else "KILLED"
        status = ("FAILED" if run.diverged else "FINISHED") if run.finished else unfinished
        logged = existing or self._create_parent()
        run_id = logged.info.run_id
        with self._logging_to(logged, status):
            if not (logged.inputs and logged.inputs.dataset_inputs):
                log_dataset(self.store, run_id, run.metadata)
            if len(run.metadata.trial_ids) > 1:
                children = self.find_children(run_id) if existing else {}
                self._log_children(run_id, children, unfinished)
                if run.finished:
                    self._log_summary(run_id)
            elif run.results:
                self._log_trial(logged, run.results[0])
            else:
                name = run.metadata.trial_ids[0].name
                self._log_curves(logged, load_points(run.folder).get(name, []))
            if run.finished and (members := member_folders(run)):
                log_model(self.store, logged, members, register=True)
            if run.error:
                self.client.set_tag(run_id, "error", escape_for_store(run.error, MAX_TAG_LENGTH))
        return logged

    def metrics(self, values: dict[str, float], epoch: float = 0) -> list[Metric]:
        """Return the finite values as metrics, with a fixed time so that MLflow drops repeats."""
        return [
            Metric(name, float(value), self.start_ms, int(epoch))
            for name, value in values.items()
            if math.isfinite(value)  # NaN breaks MLflow's run page, and infinity becomes 1.8e308
        ]

    def _log_children(
        self, parent_id: str, children: dict[str, LoggedRun], unfinished_status: str
    ) -> None:
        """Log each trial that has started as a child run, unless that is complete already."""
        points = load_points(self.run.folder)
        for trial_id in self.run.metadata.trial_ids:
            existing, folder = children.get(trial_id.name), self.run.folder / trial_id.name
            if existing and _is_complete_or_deleted(existing):
                continue
            # Read only now, since a stack's later trials are saved while its first are logged.
            result = load_result(folder) if folder.exists() else None
            if not (result or existing or trial_id.name in points):
                continue
            child = existing or self._create_child(parent_id, trial_id)
            params = {key: value for key, value in trial_id._asdict().items() if value is not None}
            status = unfinished_status
            if result:
                status = "FAILED" if result.diverged_at else "FINISHED"
            with self._logging_to(child, status, **params):
                if result:
                    self._log_trial(child, result)
                    if members := member_folders(self.run, [trial_id]):
                        log_model(self.store, child, members, register=False)
                else:
                    self._log_curves(child, points.get(trial_id.name, []))

    def _log_summary(self, run_id: str) -> None:
        """Log the mean scores and curves, and a table of the trials, on the parent."""
        run, curves = self.run, mean_curves(self.run)
        points = _thinned_points({name: v.to_numpy() for name, v in curves.reset_index().items()})
        self.store.log_metrics(run_id, self.metrics(run_metrics(run)) + self._curve_metrics(points))
        for file in run.folder.glob("average/predictions.csv"):
            self.client.log_artifact(run_id, str(file))
        trials = pd.DataFrame(result.trial_id._asdict() | result.metrics for result in run.results)
        self.client.log_text(run_id, trials.to_csv(index=False), "trials.csv")
        if not curves.empty:
            self.client.log_text(run_id, curves.to_csv(), "curves.csv")

    def _log_trial(self, logged: LoggedRun, result: TrialResult) -> None:
        folder, run_id = self.run.folder / result.trial_id.name, logged.info.run_id
        points = _points_after(logged, _thinned_points(load_curves(folder)))
        metrics = self.metrics(result.metrics) + self._curve_metrics(points)
        tags = [RunTag("split_sha256", result.split_sha256)] if _is_child(logged) else []
        self.store.log_metrics(run_id, metrics, tags)
        for file in filter(Path.exists, (folder / name for name in ARTIFACTS)):
            self.client.log_artifact(run_id, str(file))

    def _log_curves(self, logged: LoggedRun, points: list[CurvePoint]) -> None:
        metrics = self._curve_metrics(_points_after(logged, points))
        self.store.log_metrics(logged.info.run_id, metrics)

    def _curve_metrics(self, points: list[CurvePoint]) -> list[Metric]:
        metrics = (metric for point in points for metric in self.metrics(point, point["epoch"]))
        return [metric for metric in metrics if metric.key != "epoch"]

    def _create_parent(self) -> LoggedRun:
        metadata = self.run.metadata
        overrides = [o for o in metadata.overrides if not o.startswith(NOT_IN_NAMES)]
        name = self.labels.current_name or " ".join([metadata.impl, *overrides])
        tags = {"folder": self.run.name, "split_sha256": metadata.split_sha256}
        return self._create(name, tags | {"command": self.labels.command or metadata.command})

    def _create_child(self, parent_id: str, trial_id: TrialId) -> LoggedRun:
        tags = {"folder": f"{self.run.name}/{trial_id.name}", "mlflow.parentRunId": parent_id}
        # The UI lists the newest runs first. Dating children earlier keeps their parent above them.
        earlier_ms = 1 + self.run.metadata.trial_ids.index(trial_id)
        return self._create(
            f"{self.labels.current_name or self.run.impl} {trial_id}", tags, earlier_ms
        )

    def _create(self, name: str, own_tags: dict[str, str], earlier_ms: int = 0) -> LoggedRun:
        metadata = self.run.metadata
        tags = {
            "verdict": "not compared",
            "job": metadata.job,
            "data_sha256": metadata.data_sha256,
            "trainer": metadata.target,
            "mlflow.source.name": self.labels.source,
            "mlflow.source.type": "LOCAL",
            **{f"version.{library}": version for library, version in metadata.versions.items()},
        }
        if not self.labels.in_sweep:  # there, MLflow's own colours tell the jobs apart
            tags["mlflow.runColor"] = impl_style(metadata.impl).color
        tags |= self.labels.all_tags | own_tags
        tags = {key: escape_for_store(value, MAX_TAG_LENGTH) for key, value in tags.items()}
        name, start_ms = escape_for_store(name, MAX_RUN_NAME), self.start_ms - earlier_ms
        return self.client.create_run(self.experiment.experiment_id, start_ms, tags, name)

    def _update_labels(self, logged: LoggedRun) -> None:
        """Give a run the name and tags of a later command that has reused it."""
        labels, run_id = self.labels, logged.info.run_id
        if labels.command and labels.command != logged.data.tags.get("command"):
            if labels.name:
                self.client.update_run(run_id, name=escape_for_store(labels.name, MAX_RUN_NAME))
            values = labels.tags | {"command": labels.command}
            tags = [RunTag(key, escape_for_store(v, MAX_TAG_LENGTH)) for key, v in values.items()]
            self.client.log_batch(run_id, tags=tags)

    @contextmanager
    def _logging_to(self, logged: LoggedRun, status: str, **extra_params: int) -> Iterator[None]:
        """Log the config and the params if the run lacks them, and set its status afterwards."""
        settings, run_id = self.run.metadata.settings, logged.info.run_id
        values = {"impl": self.run.metadata.impl, "dataset": settings["dataset"]["name"]}
        values |= flatten(settings) | extra_params
        params = [Param(k, escape_for_store(str(v), MAX_PARAM_LENGTH)) for k, v in values.items()]
        try:
            self.store.keep_artifacts_here(self.experiment, logged)
            if not values.keys() <= logged.data.params.keys():
                self.client.log_artifact(run_id, str(self.run.folder / "config.yaml"))
                self.client.log_batch(run_id, params=params)
            yield
        except BaseException:
            with suppress(MlflowException):
                self.client.set_terminated(run_id, "KILLED")
            raise
        if status != "RUNNING":
            self.client.set_terminated(run_id, status)
        elif logged.info.status != status:  # an interrupted run has resumed
            self.client.update_run(run_id, status)


def _thinned_points(curves: Tensors) -> list[CurvePoint]:
    """Return the points of the curves at up to `MAX_CURVE_POINTS` evenly spaced epochs."""
    length = len(curves.get("epoch", ()))
    kept = np.linspace(0, length - 1, min(length, MAX_CURVE_POINTS)).round().astype(int)
    rows = zip(*(curve[kept].tolist() for curve in curves.values()), strict=True)
    return [dict(zip(curves, row, strict=True)) for row in rows]


def _points_after(logged: LoggedRun, points: list[CurvePoint]) -> list[CurvePoint]:
    """Return the points that come after those that the MLflow run has."""
    names = points[0] if points else {}
    epochs = [metric.step for metric in logged.data.to_proto().metrics if metric.key in names]
    last_epoch = min(epochs, default=0)
    return [point for point in points if point["epoch"] > last_epoch]


def is_active(logged: LoggedRun) -> bool:
    return logged.info.lifecycle_stage == "active"


def is_complete(logged: LoggedRun) -> bool:
    return logged.info.status in ("FINISHED", "FAILED")


def _is_complete_or_deleted(logged: LoggedRun) -> bool:
    return is_complete(logged) or not is_active(logged)


def _is_child(logged: LoggedRun) -> bool:
    return "mlflow.parentRunId" in logged.data.tags
