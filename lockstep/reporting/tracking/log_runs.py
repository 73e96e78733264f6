"""Logging a run folder as an MLflow run, with a child run for each trial if there are several.

Logging starts only after training, so it is never timed. Every step can be repeated and the status
is set last, so logging a run again completes it without duplicating anything.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from mlflow.entities import Metric, Param, ViewType
from mlflow.entities import Run as LoggedRun
from mlflow.exceptions import MlflowException

from lockstep.config.schema import flatten
from lockstep.core.interrupts import uninterrupted
from lockstep.reporting.style import impl_style
from lockstep.reporting.tracking.names import escape_for_store
from lockstep.reporting.tracking.pyfunc import save_pyfunc
from lockstep.reporting.tracking.store import Store
from lockstep.results.run import Run, TrialResult
from lockstep.results.storage.histories import load_curves
from lockstep.results.storage.models import member_folders
from lockstep.results.storage.runs import mean_curves
from lockstep.results.storage.trials import ARTIFACTS
from lockstep.results.summary.estimates import run_metrics
from lockstep.training.history import MAX_CURVE_POINTS
from lockstep.training.trial import TrialId

MAX_RUN_NAME, MAX_TAG_LENGTH, MAX_PARAM_LENGTH = 250, 5000, 6000


class RunLogger:
    """Logs one run folder to a store."""

    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.client, self.run = store, store.client, run
        self.experiment = store.get_or_create_experiment(run.metadata.settings["dataset"]["name"])
        self.start_ms = int(run.metadata.started * 1000)

    def find(self, trial_id: TrialId | None = None) -> LoggedRun | None:
        """Return the MLflow run, or its child for a trial, even if it has been deleted."""
        query = f"tags.folder = '{self._folder_tag(trial_id)}'"
        return self.store.newest_run(query, self.experiment.experiment_id, ViewType.ALL)

    def log(self) -> LoggedRun:
        """Log whatever the store doesn't have yet, and return the MLflow run."""
        run, existing = self.run, self.find()
        if existing and _is_complete_or_deleted(existing):
            return existing
        tags = {"split_sha256": run.metadata.split_sha256}
        if run.error:
            tags["error"] = run.error
        with uninterrupted():
            logged = existing or self._create(" ".join([run.impl, *run.metadata.overrides]), tags)
            with self._logging_to(logged, failed=bool(run.error) or run.diverged) as run_id:
                if len(run.metadata.trial_ids) > 1:
                    self._log_children(run_id, resuming=existing is not None)
                    if run.finished:
                        self._log_summary(run_id)
                elif run.results:
                    self._log_trial(run_id, run.results[0])
        return self.client.get_run(run_id)

    def metrics(self, values: dict[str, float], epoch: int = 0) -> list[Metric]:
        """Return the finite values as metrics, with a fixed time so that MLflow drops repeats."""
        return [
            Metric(name, float(value), self.start_ms, int(epoch))
            for name, value in values.items()
            if math.isfinite(value)  # NaN breaks MLflow's run page, and infinity becomes 1.8e308
        ]

    def _log_children(self, parent_id: str, resuming: bool) -> None:
        """Log each trial as a child run. When resuming, skip those that are already logged."""
        for result in self.run.results:
            trial_id = result.trial_id
            existing = self.find(trial_id) if resuming else None
            if existing and _is_complete_or_deleted(existing):
                continue
            tags = {"mlflow.parentRunId": parent_id, "split_sha256": result.split_sha256}
            child = existing or self._create(f"{self.run.impl} {trial_id}", tags, trial_id)
            params = {key: value for key, value in trial_id._asdict().items() if value is not None}
            with self._logging_to(child, failed=bool(result.diverged_at), **params) as child_id:
                self._log_trial(child_id, result)

    def _log_summary(self, run_id: str) -> None:
        """Log the mean scores and curves, the ensemble and a table of the trials on the parent."""
        run, curves = self.run, mean_curves(self.run)
        self.client.log_batch(run_id, self.metrics(run_metrics(run)) + self._curve_points(curves))
        self._log_model(run_id, run.metadata.trial_ids)
        for file in run.folder.glob("average/predictions.csv"):
            self.client.log_artifact(run_id, str(file))
        trials = pd.DataFrame(result.trial_id._asdict() | result.metrics for result in run.results)
        self.client.log_text(run_id, trials.to_csv(index=False), "trials.csv")
        if not curves.empty:
            self.client.log_text(run_id, curves.to_csv(), "curves.csv")

    def _log_trial(self, run_id: str, result: TrialResult) -> None:
        folder = self.run.folder / result.trial_id.name
        curves = pd.DataFrame(load_curves(folder))
        points = [] if curves.empty else self._curve_points(curves.set_index("epoch"))
        self.client.log_batch(run_id, self.metrics(result.metrics) + points)
        for file in filter(Path.exists, (folder / name for name in ARTIFACTS)):
            self.client.log_artifact(run_id, str(file))
        self._log_model(run_id, [result.trial_id])

    def _log_model(self, run_id: str, trial_ids: list[TrialId]) -> None:
        if members := member_folders(self.run, trial_ids):
            with TemporaryDirectory() as folder:
                save_pyfunc(Path(folder), members, run_id)
                self.client.log_artifacts(run_id, folder, "model")

    def _curve_points(self, curves: pd.DataFrame) -> list[Metric]:
        """Return the curves as metrics, at up to `MAX_CURVE_POINTS` evenly spaced epochs."""
        kept = np.linspace(0, len(curves) - 1, min(len(curves), MAX_CURVE_POINTS)).round()
        rows = curves.iloc[kept.astype(int)].to_dict("index")
        return [point for epoch, row in rows.items() for point in self.metrics(row, epoch)]

    def _create(
        self, name: str, extra_tags: dict[str, str], trial_id: TrialId | None = None
    ) -> LoggedRun:
        """Create the MLflow run, or its child for a trial."""
        metadata = self.run.metadata
        tags = extra_tags | {
            "verdict": "not compared",
            "job": metadata.job,
            "folder": self._folder_tag(trial_id),
            "data_sha256": metadata.data_sha256,
            "trainer": metadata.target,
            "mlflow.runColor": impl_style(metadata.impl).color,
            **{f"version.{library}": version for library, version in metadata.versions.items()},
        }
        tags = {key: escape_for_store(value, MAX_TAG_LENGTH) for key, value in tags.items()}
        # The UI lists the newest runs first. Dating children earlier keeps their parent above them.
        start_ms = self.start_ms - (1 + metadata.trial_ids.index(trial_id) if trial_id else 0)
        name = escape_for_store(name, MAX_RUN_NAME)
        return self.client.create_run(self.experiment.experiment_id, start_ms, tags, name)

    @contextmanager
    def _logging_to(self, logged: LoggedRun, failed: bool, **extra_params: int) -> Iterator[str]:
        """Log the params and config, yield the run's id, and set its final status afterwards."""
        settings, run_id = self.run.metadata.settings, logged.info.run_id
        values = {"impl": self.run.metadata.impl, "dataset": settings["dataset"]["name"]}
        values |= flatten(settings) | extra_params
        params = [Param(k, escape_for_store(str(v), MAX_PARAM_LENGTH)) for k, v in values.items()]
        try:
            self.store.keep_artifacts_here(self.experiment, logged)
            self.client.log_batch(run_id, params=params)
            self.client.log_artifact(run_id, str(self.run.folder / "config.yaml"))
            yield run_id
        except BaseException:
            with suppress(MlflowException):
                self.client.set_terminated(run_id, "KILLED")
            raise
        self.client.set_terminated(run_id, "FAILED" if failed else "FINISHED")

    def _folder_tag(self, trial_id: TrialId | None) -> str:
        return f"{self.run.name}/{trial_id.name}" if trial_id else self.run.name


def is_active(logged: LoggedRun) -> bool:
    return logged.info.lifecycle_stage == "active"


def is_complete(logged: LoggedRun) -> bool:
    return logged.info.status in ("FINISHED", "FAILED")


def _is_complete_or_deleted(logged: LoggedRun) -> bool:
    return is_complete(logged) or not is_active(logged)
