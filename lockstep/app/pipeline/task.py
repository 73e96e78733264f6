"""The function that Hydra's launcher calls for each job, in this process or in another."""

import math
import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from lockstep.app.pipeline.job import run_job
from lockstep.app.pipeline.pinning import PinnedFiles
from lockstep.app.pipeline.stacking import SweepStacks
from lockstep.app.pipeline.training import JobRunner
from lockstep.config.launch import JobRequest
from lockstep.config.messages import validate_config
from lockstep.config.schema import Config
from lockstep.core.metrics import Metric
from lockstep.core.progress import progress_bar
from lockstep.data.folds import Folds
from lockstep.data.sources import load_examples
from lockstep.errors import LockstepError, disk_error, warn
from lockstep.reporting.tracker import Tracker
from lockstep.results.outcome import JobError, JobOutcome
from lockstep.results.storage.commands import CommandRecord
from lockstep.tables.examples import Examples
from lockstep.training.job import Job
from lockstep.training.workers.pool import WorkerPool


class JobFactory:
    """Builds jobs, and caches the latest table and split, which a sweep's next job often shares."""

    def __init__(self, downloads: Path, files: PinnedFiles | None = None) -> None:
        self.downloads, self.files = downloads, files or PinnedFiles()
        self._examples: dict[str, Examples] = {}
        self._folds: dict[str, Folds] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cache, since a launcher's processes read the table themselves."""
        return JobFactory, (self.downloads, self.files)

    @staticmethod
    def key(config: Config) -> tuple[str, str]:
        """Return the cache keys of the config's table and of its split."""
        return repr((config.dataset, config.split.group)), repr(config.split)

    def job(self, config: Config) -> Job:
        """Load and split the data. Raise `BadInput` if the config doesn't suit it."""
        table, split = self.key(config)
        if table not in self._examples:
            self._examples, self._folds = {}, {}
            with self.files.unchanged(config):
                examples = load_examples(config, self.downloads)
            # A job's outcome has the config with its task filled in, which is for the same table.
            dataset = config.dataset.model_copy(update={"task": examples.task})
            with_task = self.key(config.model_copy(update={"dataset": dataset}))[0]
            self._examples = {table: examples, with_task: examples}
        if split not in self._folds:
            self._folds = {split: Folds(self._examples[table], config)}
        return Job(config, self._folds[split])


@dataclass(frozen=True)
class HydraTask:
    command: CommandRecord
    sweep: bool
    metric: Metric  # the one that a search optimises
    factory: JobFactory
    workers: WorkerPool
    tracker: Tracker
    stacks: SweepStacks
    source: str = field(default_factory=lambda: sys.argv[0])  # a launcher's process has another

    def __call__(self, request: JobRequest) -> float:
        """Run the job, save its outcome in the command's folder and return its validation score."""
        position = f" ({request.number + 1} of {self.command.jobs})" if self.sweep else ""
        overrides, job = request.overrides, None
        try:
            with progress_bar(f"Loading{position}"):
                job = self.factory.job(config := validate_config(request.values))
            family = self.stacks.family(request.number, config)
            shared = (self.command, self.sweep, self.workers, self.tracker, self.source)
            runner = JobRunner(
                job, request.number, overrides, *shared, position, self.stacks, family
            )
            outcome = run_job(runner)
        except Exception as error:  # one job's failure must neither stop nor hide the others
            values = job.config.model_dump(by_alias=True) if job else request.values
            problems = [self._to_job_error(error)]
            outcome = JobOutcome(overrides, values, list(values["impl"]), problems=problems)
        self.command.save_outcome(request.number, outcome)
        return self._validation_score(outcome)

    def _to_job_error(self, error: Exception) -> JobError:
        """Return the error's message and status. An unexpected error's traceback goes to a log."""
        if isinstance(error, OSError):
            error = disk_error(error, self.command.results)
        if isinstance(error, LockstepError):
            return JobError(str(error), error.status)
        log = self.command.folder / "errors.log"
        with log.open("a", encoding="utf-8") as file:
            traceback.print_exception(error, file=file)
        return JobError(f"{type(error).__name__}: {error}\nThe traceback is in {log}", 1)

    def _validation_score(self, outcome: JobOutcome) -> float:
        """Return the mean validation score, or the worst possible if a run failed or diverged."""
        key = f"validation_{self.metric.name}"
        trials = [result.scores for run in outcome.requested_runs for result in run.scored_results]
        is_undefined = any("validation_loss" in scores and key not in scores for scores in trials)
        if is_undefined and outcome.compare_metric == self.metric:  # a sweep may mix tasks
            warn(f"{self.metric.title} is undefined on the validation rows, so it can't rank runs.")
        if len(outcome.requested_runs) < len(outcome.asked) or any(key not in s for s in trials):
            return -self.metric.sign * math.inf
        return fmean(scores[key] for scores in trials)
