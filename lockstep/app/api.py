"""`lockstep.run`: the command line as a Python function."""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, redirect_stdout, suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lockstep.app.inputs import IN_MEMORY, TargetValues, dataset_overrides, to_table
from lockstep.app.pipeline.command import run_jobs
from lockstep.app.pipeline.printing import print_results
from lockstep.app.pipeline.selection import select_best, select_last
from lockstep.app.pipeline.starting import CommandStarter
from lockstep.config.launch import Command, infer_results_folder
from lockstep.config.overrides import absolute_path, override_key
from lockstep.config.quoting import make_override, make_overrides
from lockstep.core.source_hash import source_sha256
from lockstep.errors import BadInput, LockstepError, warn
from lockstep.models.model import Inputs, Model
from lockstep.reporting.tracker import Tracker
from lockstep.results.outcome import JobOutcome, merge_outcomes
from lockstep.results.storage.folder import is_results_folder
from lockstep.results.storage.records import atomic_write
from lockstep.results.storage.runs import mean_curves
from lockstep.results.summary.estimates import run_metrics
from lockstep.tables.files.write import to_parquet_bytes
from lockstep.training.workers.pool import WorkerPool
from lockstep.verdict.overall import WORST_FIRST


@dataclass(frozen=True, repr=False)
class Results:
    """What `run` returns. Its tables are indexed by job (in a sweep) and by implementation."""

    verdict: str  # in a sweep, the worst one
    explanation: str
    scores: pd.DataFrame
    curves: pd.DataFrame  # also indexed by epoch, and averaged over seeds and folds
    run_ids: pd.Series  # in MLflow. A run that could not be logged has none
    jobs: list[JobOutcome]

    @property
    def model(self) -> Model:
        """Return the trained model, or in a sweep the one with the best validation score."""
        select = select_best if len(self.jobs) > 1 else select_last
        return select(self.jobs, "this command").load_model()

    @property
    def importance(self) -> pd.Series:
        """Return the last job's permutation importance. It is empty without importance=true."""
        comparison = self.jobs[-1].comparison
        return pd.Series((comparison and comparison.importance) or {}, dtype=float)

    def predict(self, table: Inputs) -> pd.DataFrame:
        return self.model.predict(table)

    def __repr__(self) -> str:
        test_scores = self.scores.filter(regex="^test_(accuracy|auc|rmse|r2|loss)$")
        return f"{test_scores}\n{self.verdict}: {self.explanation}"


def run(
    *overrides: str | Sequence[str] | Mapping[str, Any] | pd.DataFrame | np.ndarray,
    data: Inputs | os.PathLike[str] | None = None,
    target: str | int | TargetValues | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Results:
    """Train, compare and log, as the command line does.

    >>> lockstep.run("train.epochs=20", data=frame, target="Churn", impl="scratch")

    Each string is one command-line argument, and may be "-m". Dicts and keywords set config keys.
    `data` is a DataFrame, an array of rows or of images, a list of texts, or a path. `target` names
    one of its columns, or gives a value for each row. Bad input and failed jobs raise
    `LockstepError`, while disagreement and divergence are returned as the verdict.
    """
    words = list(_to_words([*overrides, keys]))
    data = next((item for item in overrides if isinstance(item, IN_MEMORY)), data)
    words = [*dataset_overrides(data), *words]
    data, target = to_table(data, target)
    sweep, words = "-m" in words, [word for word in words if word != "-m"]
    if target is not None:
        words.append(make_override("dataset.target", target))
    starter = CommandStarter(words, sweep)

    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # for users' own implementations
    source_sha256.cache_clear()  # they may have been edited since the last call
    warn.cache_clear()
    with ExitStack() as cleanup, redirect_stdout(StringIO() if quiet else sys.stdout):
        defaults = [] if data is None or "dataset" in map(override_key, words) else ["dataset=file"]
        if isinstance(data, pd.DataFrame):
            command = _compose_with_frame(starter, data, defaults, words, cleanup)
        else:
            path = [] if data is None else [make_override("dataset.path", data)]
            command = starter.compose([*defaults, *path, *words])
        tracker = Tracker(starter.record.folder)
        tracker.start()
        with closing(WorkerPool(command.results / "logs")) as workers:
            result = run_jobs(command, starter.record, workers, tracker)
        print_results(result)
    jobs = merge_outcomes(result.outcomes)
    if result.errors:
        raise result.errors[0]
    if problem := next((problem for job in jobs for problem in job.problems), None):
        raise (BadInput if problem.status == BadInput.status else LockstepError)(problem.message)
    return _collect_results(jobs, tracker)


def _to_words(overrides: list[Any]) -> Iterator[str]:
    """Yield the arguments of `run` as command-line arguments, leaving out the data."""
    for item in overrides:
        if isinstance(item, str):
            yield item
        elif isinstance(item, Mapping):
            yield from make_overrides(item)
        elif not isinstance(item, IN_MEMORY):
            yield from item


def _compose_with_frame(
    starter: CommandStarter,
    frame: pd.DataFrame,
    defaults: list[str],
    words: list[str],
    cleanup: ExitStack,
) -> Command:
    """Return the command, and save the frame in its results folder, where any job can read it."""
    content = to_parquet_bytes(frame)
    folder = absolute_path(infer_results_folder(words, None)[0]) / "data"
    path = folder / hashlib.sha256(content).hexdigest()[:16] / "dataframe.parquet"
    categorical = make_override("dataset.categorical", frame.select_dtypes("category").columns)
    command = starter.compose([*defaults, categorical, make_override("dataset.path", path), *words])
    new_paths = [new for new in (path, *path.parents) if not new.exists()]
    cleanup.callback(_remove_if_refused, new_paths, command.results)
    with atomic_write(path) as draft:
        draft.write_bytes(content)
    return command


def _remove_if_refused(new_paths: list[Path], results: Path) -> None:
    """Remove these paths, innermost first, so that refused data leaves no new results folder."""
    if not is_results_folder(results):
        with suppress(OSError):
            for path in new_paths:
                (Path.rmdir if path.is_dir() else Path.unlink)(path)


def _collect_results(jobs: list[JobOutcome], tracker: Tracker) -> Results:
    levels = ["job", "impl"] if len(jobs) > 1 else ["impl"]
    runs = {
        (" ".join(job.overrides), run.impl) if len(jobs) > 1 else run.impl: run
        for job in jobs
        for run in job.runs + job.baselines
    }
    scores = pd.DataFrame.from_dict({key: run_metrics(runs[key]) for key in runs}, orient="index")
    curves = pd.concat({key: mean_curves(runs[key]) for key in runs}, names=[*levels, "epoch"])
    worst = min(jobs, key=lambda job: WORST_FIRST.index(job.kind))
    sentence = worst.verdict.sentence if worst.verdict else ""
    scores = scores.rename_axis(levels)
    run_ids = tracker.call("run_ids", [run.folder for run in runs.values()])
    return Results(worst.kind, sentence, scores, curves, pd.Series(run_ids, scores.index), jobs)
