"""`lockstep.run`: the command line, for Python."""

import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, redirect_stdout, suppress
from dataclasses import dataclass
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lockstep.app.pipeline.command import run_jobs
from lockstep.app.pipeline.printing import print_results
from lockstep.app.pipeline.select_run import select_best, select_last
from lockstep.app.pipeline.starting import CommandStarter
from lockstep.config.overrides import override_key
from lockstep.config.quoting import make_override
from lockstep.core.source_hash import source_sha256
from lockstep.errors import BadInput, LockstepError, warn
from lockstep.models.model import Model
from lockstep.results.outcome import JobOutcome, merge_outcomes
from lockstep.results.run import Run
from lockstep.results.storage.folder import is_results_folder
from lockstep.results.storage.records import atomic_write
from lockstep.results.storage.runs import mean_curves
from lockstep.results.summary.estimates import run_metrics
from lockstep.tables.files.write import to_parquet_bytes
from lockstep.training.workers.pool import WorkerPool
from lockstep.verdict.overall import WORST_FIRST


@dataclass(frozen=True, repr=False)
class Results:
    """The rows of `scores` and `curves` go by implementation, and in a sweep first by job."""

    verdict: str  # of a sweep, the worst
    explanation: str
    scores: pd.DataFrame
    curves: pd.DataFrame  # by epoch too; means, if there are several trials
    jobs: list[JobOutcome]

    @property
    def model(self) -> Model:
        """Of a sweep, the best by validation."""
        return (select_best if self.jobs[1:] else select_last)(self.jobs, "this command").model

    @property
    def importance(self) -> pd.Series:
        """Of the last job, with importance=true."""
        comparison = self.jobs[-1].comparison
        return pd.Series((comparison and comparison.importance) or {}, dtype=float)

    def predict(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.model.predict(table)

    def __repr__(self) -> str:
        shown = self.scores.filter(regex="^test_(accuracy|auc|rmse|r2|loss)$")
        return f"{shown}\n{self.verdict}: {self.explanation}"


def run(
    *overrides: str | Sequence[str] | Mapping[str, Any] | pd.DataFrame,
    data: pd.DataFrame | str | PathLike[str] | None = None,
    target: str | int | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Results:
    """Train, compare and log, as the command line does.

    >>> lockstep.run("train.epochs=20", data=frame, target="Churn", impl="scratch")

    Each override is one word of the command line, "-m" among them. A dict or a keyword gives a key
    its value. `data` is a DataFrame or a file. Bad input and failed jobs raise `LockstepError`,
    while a disagreement or a divergence is a verdict like any other.
    """
    words = [*_words([*overrides, keys])]
    data = next((each for each in overrides if isinstance(each, pd.DataFrame)), data)
    sweep, words = "-m" in words, [word for word in words if word != "-m"]
    if target is not None:
        words.append(make_override("dataset.target", target))
    start = CommandStarter(words, sweep)

    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # for users' own implementations
    source_sha256.cache_clear()  # which may have been edited since the last call
    warn.cache_clear()
    with ExitStack() as cleanup, redirect_stdout(StringIO() if quiet else sys.stdout):
        if data is not None:
            words = _of_table(data, words, start, cleanup)
        command = start.checked(words)
        with closing(WorkerPool(command.results / "logs")) as workers:
            ending = run_jobs(command, start.record, workers)
        print_results(ending)
    jobs = merge_outcomes(ending.outcomes)
    if ending.errors:
        raise ending.errors[0]
    if problem := next((problem for job in jobs for problem in job.problems), None):
        raise (BadInput if problem.status == BadInput.status else LockstepError)(problem.message)
    return _results(jobs)


def _words(overrides: list[Any]) -> Iterator[str]:
    for each in overrides:
        if isinstance(each, str):
            yield each
        elif isinstance(each, Mapping):
            yield from (make_override(key, value) for key, value in each.items())
        elif not isinstance(each, pd.DataFrame):
            yield from each


def _of_table(
    table: pd.DataFrame | str | PathLike[str],
    words: list[str],
    start: CommandStarter,
    cleanup: ExitStack,
) -> list[str]:
    """A DataFrame is kept as a file in the results folder, where a launcher's jobs can read it."""
    first = [] if "dataset" in map(override_key, words) else ["dataset=file"]
    if isinstance(table, pd.DataFrame):
        results = start.checked([*first, "dataset.path=dataframe", *words]).results
        content = to_parquet_bytes(table)
        declared = table.select_dtypes("category").columns
        first.append(make_override("dataset.categorical", declared))
        table = results / "data" / hashlib.sha256(content).hexdigest()[:16] / "dataframe.parquet"
        new = [path for path in (table, *table.parents) if not path.exists()]
        cleanup.callback(_remove_if_refused, new, results)
        with atomic_write(table) as draft:
            draft.write_bytes(content)
    return [*first, make_override("dataset.path", table), *words]


def _remove_if_refused(new: list[Path], results: Path) -> None:
    """A command that was refused leaves no new results folder. The paths go from the innermost."""
    if not is_results_folder(results):
        with suppress(OSError):
            for path in new:
                (Path.rmdir if path.is_dir() else Path.unlink)(path)


def _results(jobs: list[JobOutcome]) -> Results:
    runs: dict[Any, Run] = {
        (" ".join(job.overrides), run.impl) if jobs[1:] else run.impl: run
        for job in jobs
        for run in job.runs + job.baselines
    }
    levels = ["job", "impl"] if jobs[1:] else ["impl"]
    scores = pd.DataFrame.from_dict({key: run_metrics(runs[key]) for key in runs}, orient="index")
    curves = pd.concat(
        {key: mean_curves(run) for key, run in runs.items()}, names=[*levels, "epoch"]
    )
    worst = min(jobs, key=lambda job: WORST_FIRST.index(job.kind))
    sentence = worst.verdict.sentence if worst.verdict else ""
    return Results(worst.kind, sentence, scores.rename_axis(levels), curves, jobs)
