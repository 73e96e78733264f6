"""What Hydra's launcher calls for each job, in this process or in another."""

import math
import traceback
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from lockstep.app.pipeline.pinning import PinnedFiles
from lockstep.config.launch import JobRequest
from lockstep.config.messages import validate_config
from lockstep.config.schema import Config
from lockstep.core.metrics import Metric
from lockstep.core.progress import progress_bar
from lockstep.data.folds import Folds
from lockstep.data.sources import load_examples
from lockstep.errors import LockstepError, disk_error, warn
from lockstep.results.outcome import JobError, JobOutcome
from lockstep.results.storage.commands import CommandRecord
from lockstep.tables.examples import Examples
from lockstep.training.job import Job
from lockstep.training.specs import default_epochs
from lockstep.training.workers.pool import WorkerPool


class JobFactory:
    """Keeps the latest split table, which the next job of a sweep most likely needs too."""

    def __init__(self, downloads: Path, files: PinnedFiles | None = None) -> None:
        self.downloads, self.files = downloads, files or PinnedFiles()
        self._examples: dict[str, Examples] = {}
        self._folds: dict[str, Folds] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A launcher's processes read the table for themselves."""
        return JobFactory, (self.downloads, self.files)

    @staticmethod
    def key(config: Config) -> tuple[str, str]:
        return repr((config.dataset, config.split.group)), repr(config.split)

    def job(self, config: Config) -> Job:
        """Its config has the task and the epochs, if those were left to be inferred."""
        table, split = self.key(config)
        if table not in self._examples:
            self._examples, self._folds = {}, {}
            with self.files.unchanged(config):
                examples = load_examples(config, self.downloads)
            self._examples[table] = examples
        examples, values = self._examples[table], config.model_dump(by_alias=True)
        values["dataset"]["task"] = examples.task
        config = validate_config(values)
        if split not in self._folds:
            self._folds = {split: Folds(examples, config)}
        folds = self._folds[split]
        if config.train.epochs is None:
            values["train"]["epochs"] = default_epochs(len(folds.rows[0].train))
            config = validate_config(values)
        return Job(config, folds)


@dataclass(frozen=True)
class HydraTask:
    command: CommandRecord
    sweep: bool
    metric: Metric  # the one that a search optimises
    tables: JobFactory
    workers: WorkerPool

    def __call__(self, request: JobRequest) -> float:
        """Leave the job's outcome in the command's folder, and give its validation score."""
        position = f" ({request.number + 1} of {self.command.jobs})" if self.sweep else ""
        values = request.values
        try:
            with progress_bar(f"Loading{position}"):
                job = self.tables.job(validate_config(values))
            values = job.config.model_dump(by_alias=True)
            outcome = self._run(job, request.overrides, position)
        except Exception as error:  # it must neither stop nor hide the other jobs
            asked, problem = list(values["impl"]), self._told(error)
            outcome = JobOutcome(request.overrides, values, asked, problems=[problem])
        self.command.add(request.number, outcome)
        return self._score(outcome)

    def _run(self, job: Job, overrides: list[str], position: str) -> JobOutcome:
        from lockstep.app.pipeline.job import run_job  # it imports MLflow and matplotlib
        from lockstep.app.pipeline.training import JobRunner

        resume = self.sweep and not job.config.rerun
        return run_job(JobRunner(job, overrides, self.command, resume, self.workers, position))

    def _told(self, error: Exception) -> JobError:
        if isinstance(error, OSError):
            error = disk_error(error, self.command.results)
        if isinstance(error, LockstepError):
            return JobError(str(error), error.status)
        log = self.command.folder / "errors.log"
        with log.open("a", encoding="utf-8") as file:
            traceback.print_exception(error, file=file)
        return JobError(f"{type(error).__name__}: {error}\nIts traceback is in {log}", 1)

    def _score(self, outcome: JobOutcome) -> float:
        """A job that failed or diverged gets the worst, so that a search turns away from it."""
        key = f"validation_{self.metric.name}"
        scores = [result.scores for run in outcome.own_runs for result in run.scored]
        if any("validation_loss" in each and key not in each for each in scores):
            warn(f"The validation rows leave {self.metric.title} undefined, so it ranks nothing.")
        if len(outcome.own_runs) < len(outcome.asked) or not all(key in each for each in scores):
            return -self.metric.sign * math.inf
        return fmean(each[key] for each in scores)
