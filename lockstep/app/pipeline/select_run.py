"""Which run a user means, for `predict` and `export`."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lockstep.app.pipeline.select_jobs import MLFLOW_ID, select_jobs
from lockstep.core.text import pluralize
from lockstep.errors import BadInput
from lockstep.models.model import Model
from lockstep.results.outcome import JobOutcome, merge_outcomes
from lockstep.results.run import Run
from lockstep.results.storage.commands import CommandRecord, list_commands
from lockstep.results.storage.models import load_model, member_folders
from lockstep.results.storage.records import check_format
from lockstep.results.storage.runs import load_run
from lockstep.results.summary.ranking import rank_jobs
from lockstep.training.trial import TrialId


class SelectedRun(NamedTuple):
    run: Run
    trial_ids: list[TrialId]
    reason: str

    @property
    def model(self) -> Model:
        return load_model(self.run, self.trial_ids)

    @property
    def title(self) -> str:
        return " ".join([self.run.metadata.impl, *self.run.metadata.overrides])

    def __str__(self) -> str:
        trial_ids = self.trial_ids
        trials = (
            f"the average of {pluralize(len(trial_ids), 'network')}"
            if trial_ids[1:]
            else trial_ids[0]
        )
        return f"Took {self.reason}: {self.title} ({trials}).\nIts folder: runs/{self.run.name}"


def select_run(what: str, results: Path) -> SelectedRun:
    if not (results / "runs").is_dir():
        raise BadInput(f"{results} holds no runs. Train first, or name a folder with --results.")
    check_format(results)
    if MLFLOW_ID.fullmatch(what):
        return _logged(what, results)
    if what not in ("latest", "best"):
        return _named(what, results)
    commands = list_commands(results)
    if not commands:
        raise BadInput(f"No job has ended in {results} yet.")
    try:
        return _latest(commands[0]) if what == "latest" else _best(commands)
    except BadInput as error:
        if not (older := _older_choice(what, commands[1:])):
            raise
        raise BadInput(
            f"{error}\nTo use the older run ({older.title}), write {older.run.name} "
            f"in place of {what}."
        ) from None


def _latest(command: CommandRecord) -> SelectedRun:
    if not command.finished:
        raise _unfinished(command, "the latest command")
    return select_last(merge_outcomes(command.outcomes()), "the latest run")


def _best(commands: list[CommandRecord]) -> SelectedRun:
    """Choose from the latest sweep, or from the latest command if there has been no sweep."""
    newest = commands[0]
    command = next((each for each in commands if each.is_sweep), newest)
    if command is not newest and not newest.finished:
        raise _unfinished(newest, "the latest command")
    kind = "sweep" if command.is_sweep else "command"
    if not (outcomes := command.outcomes()):
        raise _unfinished(command, f"the latest {kind}")
    title = f"the {kind} {command.name}"
    if not command.finished:
        title += f" (unfinished: {len(outcomes):,} of {pluralize(command.jobs, 'job')} ended)"
    return select_best(merge_outcomes(outcomes), title)


def _unfinished(command: CommandRecord, role: str) -> BadInput:
    ended = len(command.ended())
    progress = f" Of its {command.jobs:,} jobs, {ended:,} ended." if command.jobs > 1 else ""
    return BadInput(
        f"{command.name}, {role}, did not finish: {command.line or 'its record is unreadable'}\n"
        f"It was refused, interrupted or killed, or it is still running.{progress}"
    )


def _older_choice(what: str, older: list[CommandRecord]) -> SelectedRun | None:
    """Return the run that `latest` or `best` last stood for."""
    if what == "best":
        older = [each for each in older if each.is_sweep and each.ended()] or older
    for command in older:
        with suppress(BadInput):
            return _latest(command) if what == "latest" else _best([command])
    return None


def _named(what: str, results: Path) -> SelectedRun:
    """The name is that of a command's folder, a job's key, or a run's folder."""
    for command in list_commands(results):
        if command.name == Path(what).name and not command.ended():
            raise _unfinished(command, "the command named")
    name = what.removeprefix("runs/")  # as it is printed
    subject = select_jobs(name, results)
    for run in subject.jobs[-1].runs + subject.jobs[-1].baselines:
        if run.name == name:
            return SelectedRun(run, run.metadata.trial_ids, "the run named")
    last = "last finished run" if subject.unfinished else "last run"
    return select_last(subject.jobs, f"the {last} of {what}")


def select_last(jobs: list[JobOutcome], reason: str) -> SelectedRun:
    """Of its implementations, the first that has a model. An older job never stands in for one
    that failed."""
    job = jobs[-1]
    if not job.own_runs:
        cause = job.problems[0].message if job.problems else "It has no finished run."
        raise BadInput(f"Can't take {reason}, which failed. {cause}")
    run = next(filter(member_folders, job.own_runs), job.own_runs[0])
    return SelectedRun(run, run.metadata.trial_ids, f"{reason}, whose verdict is {job.kind}")


def select_best(jobs: list[JobOutcome], sweep: str) -> SelectedRun:
    tables = [each for each in rank_jobs(jobs) if not each.pooled_over]
    if len(tables) > 1:
        raise BadInput(
            f"No run of {sweep} is the best, since it has several data sets, or several versions "
            "of a file. Name a job by its key, which `report --csv` lists."
        )
    for table in tables:
        for row in table.rows:
            if row.validation and member_folders(run := row.entry.runs[0]):
                score = f"{table.metric.title} {row.validation.mean:{table.metric.form}}"
                reason = f"the best run of {sweep}, with validation {score}"
                return SelectedRun(run, run.metadata.trial_ids, reason)
    raise BadInput(f"No network of {sweep} has a validation score.")


def _logged(run_id: str, results: Path) -> SelectedRun:
    """A child run is one trial."""
    from lockstep.reporting.tracking.publish import (
        find_run_folder,  # nothing else here needs MLflow
    )

    if (name := find_run_folder(results, run_id)) is None:
        raise BadInput(f"The MLflow store has no run {run_id} of Lockstep's.")
    job, folder, *trial = name.split("/")
    if not (results / "runs" / job / folder).is_dir():
        raise BadInput(f"{results} lacks the folder of {run_id}. Name another with --results.")
    run = load_run(results / "runs" / job / folder)
    trial_ids = [trial_id for trial_id in run.metadata.trial_ids if trial in ([], [trial_id.name])]
    return SelectedRun(run, trial_ids, f"run {run_id}")
