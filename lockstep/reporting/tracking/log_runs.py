"""A run folder as an MLflow run, with a child for each trial if it has several.

A run is created only when training is over, so no logging is ever timed. Its status is set last,
and every step can be repeated. So logging a run again completes it, and never doubles it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from mlflow.entities import Metric, Param
from mlflow.entities import Run as LoggedRun
from mlflow.exceptions import MlflowException

from lockstep.config.schema import flatten
from lockstep.core.interrupts import uninterrupted
from lockstep.reporting.style import style_of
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

MAX_TAG_LENGTH = 5000
MAX_PARAM_LENGTH = 6000
FINAL_STATUSES = ("FINISHED", "FAILED")


class RunLogger:
    """One run's entries in a store."""

    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.client, self.run = store, store.client, run
        self.experiment = store.experiment(run.metadata.settings["dataset"]["name"])
        self.started = int(run.metadata.started * 1000)

    def find(self, trial_id: TrialId | None = None) -> LoggedRun | None:
        """The run, or its child for a trial."""
        condition = f"tags.folder = '{self._folder(trial_id)}'"
        return self.store.newest(condition, self.experiment.experiment_id, deleted_too=True)

    def write(self) -> LoggedRun:
        """Log whatever the store lacks of the run."""
        if (found := self.find()) and _needs_nothing(found):
            return found
        run, name = self.run, " ".join([self.run.impl, *self.run.metadata.overrides])
        tags = {"split_sha256": run.metadata.split_sha256}
        tags |= {"error": run.error} if run.error else {}
        failed = bool(run.error) or run.diverged
        with uninterrupted(), self._entry(found, None, name, tags, {}, failed) as run_id:
            if len(run.metadata.trial_ids) > 1:
                self._write_parent(run_id, begun=found is not None)
            elif run.results:
                self._write_trial(run_id, run.results[0])
        return self.client.get_run(run_id)

    def metrics(self, values: dict[str, float], epoch: int = 0) -> list[Metric]:
        """With a fixed time, since the store drops a point that it has already. NaN breaks its
        run page, and it stores infinity as a number."""
        return [
            Metric(name, float(value), self.started, int(epoch))
            for name, value in values.items()
            if math.isfinite(value)
        ]

    def _write_parent(self, parent: str, begun: bool) -> None:
        run = self.run
        for result in run.results:
            trial_id = result.trial_id
            if (found := self.find(trial_id) if begun else None) and _needs_nothing(found):
                continue
            tags = {"mlflow.parentRunId": parent, "split_sha256": result.split_sha256}
            params = {"seed": trial_id.seed} | (
                {} if trial_id.fold is None else {"fold": trial_id.fold}
            )
            name, failed = f"{run.impl} {trial_id}", bool(result.diverged_at)
            with self._entry(found, trial_id, name, tags, params, failed) as child:
                self._write_trial(child, result)
        if run.finished:
            curves = mean_curves(run)
            self.client.log_batch(parent, self.metrics(run_metrics(run)) + self._points(curves))
            self._write_model(parent, run.metadata.trial_ids)
            for file in run.folder.glob("average/predictions.csv"):
                self.client.log_artifact(parent, str(file))
            trials = pd.DataFrame([each.trial_id._asdict() | each.measures for each in run.results])
            self.client.log_text(parent, trials.to_csv(index=False), "trials.csv")
            if not curves.empty:
                self.client.log_text(parent, curves.to_csv(), "curves.csv")

    def _write_trial(self, run_id: str, result: TrialResult) -> None:
        folder = self.run.folder / result.trial_id.name
        curves = pd.DataFrame(load_curves(folder))
        points = [] if curves.empty else self._points(curves.set_index("epoch"))
        self.client.log_batch(run_id, self.metrics(result.measures) + points)
        for file in filter(Path.exists, (folder / name for name in ARTIFACTS)):
            self.client.log_artifact(run_id, str(file))
        self._write_model(run_id, [result.trial_id])

    def _write_model(self, run_id: str, trial_ids: list[TrialId]) -> None:
        if members := member_folders(self.run, trial_ids):
            with TemporaryDirectory() as folder:
                save_pyfunc(Path(folder), members, run_id)
                self.client.log_artifacts(run_id, folder, "model")

    def _points(self, curves: pd.DataFrame) -> list[Metric]:
        kept = np.linspace(0, len(curves) - 1, min(len(curves), MAX_CURVE_POINTS)).round()
        by_epoch = curves.iloc[kept.astype(int)].to_dict("index")
        return [
            point for epoch, values in by_epoch.items() for point in self.metrics(values, epoch)
        ]

    @contextmanager
    def _entry(
        self,
        found: LoggedRun | None,
        trial_id: TrialId | None,
        name: str,
        own_tags: dict[str, str],
        own_params: dict[str, Any],
        failed: bool,
    ) -> Iterator[str]:
        metadata, client = self.run.metadata, self.client
        params = {"impl": metadata.impl, "dataset": metadata.settings["dataset"]["name"]}
        params |= flatten(metadata.settings) | own_params
        tags = own_tags | {
            "verdict": "not compared",
            "job": metadata.job,
            "folder": self._folder(trial_id),
            "data_sha256": metadata.data_sha256,
            "trainer": metadata.target,
            "mlflow.runColor": style_of(metadata.impl).color,
            **{f"version.{library}": version for library, version in metadata.versions.items()},
        }
        # The UI lists the newest first, a page at a time. This puts a parent above its children.
        started = self.started - (1 + metadata.trial_ids.index(trial_id) if trial_id else 0)
        tags = {key: escape_for_store(value)[:MAX_TAG_LENGTH] for key, value in tags.items()}
        entry = found or client.create_run(
            self.experiment.experiment_id, started, tags, escape_for_store(name)[:250]
        )
        run_id = entry.info.run_id
        try:
            self.store.keep_artifacts_here(self.experiment, entry)
            texts = {
                key: escape_for_store(str(value))[:MAX_PARAM_LENGTH]
                for key, value in params.items()
            }
            client.log_batch(run_id, params=[Param(*each) for each in texts.items()])
            client.log_artifact(run_id, str(self.run.folder / "config.yaml"))
            yield run_id
        except BaseException:
            with suppress(MlflowException):
                client.set_terminated(run_id, "KILLED")
            raise
        client.set_terminated(run_id, "FAILED" if failed else "FINISHED")

    def _folder(self, trial_id: TrialId | None) -> str:
        return f"{self.run.name}/{trial_id.name}" if trial_id else self.run.name


def is_active(logged: LoggedRun) -> bool:
    return logged.info.lifecycle_stage == "active"


def _needs_nothing(logged: LoggedRun) -> bool:
    return logged.info.status in FINAL_STATUSES or not is_active(logged)
