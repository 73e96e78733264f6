"""Which run a user means, for `predict` and `export`."""

from pathlib import Path
from typing import NamedTuple

from lockstep.errors import BadInput, counted
from lockstep.models.model import Model
from lockstep.report.outcome import Outcome
from lockstep.report.subject import MLFLOW_ID, find_subject
from lockstep.runs.run import Run
from lockstep.runs.trial import Place
from lockstep.storage.commands import commands_in
from lockstep.storage.models import load_model, member_folders
from lockstep.storage.records import check_format
from lockstep.storage.runs import load_run
from lockstep.summary.tables import summarise


class Choice(NamedTuple):
    run: Run
    places: list[Place]
    reason: str

    @property
    def model(self) -> Model:
        return load_model(self.run, self.places)

    def __str__(self) -> str:
        attempt, places = self.run.attempt, self.places
        title = " ".join([attempt.impl, *attempt.overrides])
        trials = f"the average of {counted(len(places), 'network')}" if places[1:] else places[0]
        return f"Took {self.reason}: {title} ({trials}).\nIts folder: runs/{self.run.name}"


def choose(what: str, results: Path) -> Choice:
    if not (results / "runs").is_dir():
        raise BadInput(f"{results} holds no runs. Train first, or name a folder with --results.")
    check_format(results)
    if what == "best":
        sweeps = [command.name for command in commands_in(results) if command.jobs > 1]
        subject = find_subject(sweeps[0] if sweeps else "latest", results)
        return best_of(
            subject.jobs, f"the {'sweep' if sweeps else 'command'} {subject.command.name}"
        )
    if MLFLOW_ID.fullmatch(what):
        return _logged(what, results)
    if what == "latest":
        return last_of(find_subject(what, results).jobs, "the latest run")
    return last_of(find_subject(what, results).jobs, f"the last run of {what}")


def last_of(jobs: list[Outcome], reason: str) -> Choice:
    """Of its implementations, the first that has a model. An older job never stands in for one
    that failed."""
    job = jobs[-1]
    if not job.own_runs:
        cause = job.problems[0].message if job.problems else "It has no finished run."
        raise BadInput(f"Can't take {reason}, which failed. {cause}")
    run = next(filter(member_folders, job.own_runs), job.own_runs[0])
    return Choice(run, run.attempt.places, f"{reason}, whose verdict is {job.kind}")


def best_of(jobs: list[Outcome], sweep: str) -> Choice:
    tables = [each for each in summarise(jobs) if not each.pooled_over]
    if len(tables) > 1:
        raise BadInput(f"No run of {sweep} is the best, since it has several data sets.")
    for table in tables:
        for row in table.rows:
            if row.validation and member_folders(run := row.entry.runs[0]):
                score = f"{table.metric.title} {row.validation.mean:{table.metric.form}}"
                reason = f"the best run of {sweep}, with validation {score}"
                return Choice(run, run.attempt.places, reason)
    raise BadInput(f"No network of {sweep} has a validation score.")


def _logged(run_id: str, results: Path) -> Choice:
    """A child run is one trial."""
    from lockstep.tracking.publish import folder_of  # nothing else here needs MLflow

    if (name := folder_of(results, run_id)) is None:
        raise BadInput(f"The MLflow store has no run {run_id} of Lockstep's.")
    job, folder, *trial = name.split("/")
    if not (results / "runs" / job / folder).is_dir():
        raise BadInput(f"{results} lacks the folder of {run_id}. Name another with --results.")
    run = load_run(results / "runs" / job / folder)
    places = [place for place in run.attempt.places if trial in ([], [place.name])]
    return Choice(run, places, f"run {run_id}")
