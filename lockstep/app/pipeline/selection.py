"""Finding the jobs or the run that the user means in `report`, `predict` and `export`."""

import re
from pathlib import Path
from typing import NamedTuple

from lockstep.core.text import join_with_and, pluralize
from lockstep.errors import BadInput
from lockstep.models.model import Model
from lockstep.results.outcome import JobOutcome, merge_outcomes
from lockstep.results.run import Run
from lockstep.results.storage.commands import (
    CommandRecord,
    JobSelection,
    commands_with_outcomes,
    list_commands,
)
from lockstep.results.storage.models import load_model, member_folders
from lockstep.results.storage.runs import load_run
from lockstep.results.summary.ranking import rank_jobs
from lockstep.training.trial import TrialId

MLFLOW_ID = re.compile(r"[0-9a-f]{32}")
VERDICT_REMARKS = {
    "agree": "It agrees with {others}.",
    "drift": "It differs from {others} only by round-off.",
    "disagree": "The implementations disagree on this job, so its model may be wrong.",
    "diverged": "Training diverged in at least one run of this job.",
    "failed": "Another part of this job failed.",
    "not compared": "It has not been compared with another implementation.",
}


class SelectedRun(NamedTuple):
    """A run whose model is to be used, with the words that tell the user which one it is."""

    run: Run
    trial_ids: list[TrialId]
    label: str  # such as "the latest run"
    remark: str = ""

    def load_model(self) -> Model:
        return load_model(self.run, self.trial_ids)

    def __str__(self) -> str:
        metadata, count = self.run.metadata, len(self.trial_ids)
        dataset = metadata.settings["dataset"]["name"]
        lines = [f"Using {self.label} ({metadata.impl}, {dataset}). {self.remark}".strip()]
        if metadata.overrides:
            lines.append(f"Trained with: {' '.join(metadata.overrides)}")
        networks = f"the average of {count:,} networks" if count > 1 else self.trial_ids[0]
        return "\n".join([*lines, f"Model: runs/{self.run.name} ({networks})"])


def select_jobs(name: str, results: Path) -> JobSelection:
    """Return all jobs of the latest or the named command, or the job with this key or run."""
    commands = commands_with_outcomes(results)
    if not commands:
        raise BadInput(f"No job has ended in {results} yet.")
    for command in commands:
        if name == "latest" or Path(name).name == command.name:
            outcomes = command.outcomes()
            return JobSelection(command, merge_outcomes(outcomes), command.jobs - len(outcomes))

    key = "/".join(_logged_folder(name, results)[:2]) if MLFLOW_ID.fullmatch(name) else name
    # The command that trained a run comes before those that only compared it or skipped it.
    matches = [
        (run.metadata.command != command.name and key == run.name, index, command, job)
        for index, command in enumerate(commands)
        for job in merge_outcomes(command.outcomes())
        for run in job.runs + job.baselines
        if key in (run.name, run.metadata.job)
    ]
    if not matches:
        newest = ", ".join(command.name for command in commands[:3])
        raise BadInput(
            f"{results} has no command, job or finished run called {name}. "
            f"Its newest commands are {newest}."
        )
    *_, command, job = min(matches, key=lambda match: match[:2])
    return JobSelection(command, [job], stem=f"report.{job.job}")


def select_run(name: str, results: Path) -> SelectedRun:
    """Return the run that a RUN argument means. An older run never replaces one that failed."""
    if MLFLOW_ID.fullmatch(name):
        return _select_by_mlflow_id(name, results)
    commands = list_commands(results)
    if name not in ("latest", "best") or not commands:
        return _select_by_name(name, commands, results)
    select = _select_latest if name == "latest" else _select_best_of_sweep
    try:
        return select(commands)
    except BadInput as error:
        older = commands[1:]
        if name == "best":
            older = [other for other in older if other.is_sweep and other.outcome_files()] or older
        for command in older:
            try:
                run = select([command]).run
            except BadInput:
                continue
            raise BadInput(
                f"{error}\nTo use the older run ({' '.join([run.impl, *run.metadata.overrides])}), "
                f"write {run.name} in place of {name}."
            ) from None
        raise


def select_last(jobs: list[JobOutcome], label: str) -> SelectedRun:
    """Return the last job's first run that has a model, or raise `BadInput` if the job failed."""
    job = jobs[-1]
    if not job.requested_runs:
        cause = job.problems[0].message if job.problems else "It has no finished run."
        raise BadInput(f"Can't use {label}, which failed. {cause}")
    run = next(filter(member_folders, job.requested_runs), job.requested_runs[0])
    others = join_with_and([other.impl for other in job.runs if other.impl != run.impl] or [""])
    remark = VERDICT_REMARKS[job.kind].format(others=others)
    return SelectedRun(run, run.metadata.trial_ids, label, remark)


def select_best(jobs: list[JobOutcome], sweep_label: str) -> SelectedRun:
    """Return the run with the best validation score among those that have a model."""
    rankings = [ranking for ranking in rank_jobs(jobs) if not ranking.pooled_over]
    if len(rankings) > 1:
        raise BadInput(
            f"Can't choose a best run: {sweep_label} has several data sets, or several versions "
            "of a file. Name a job by its key, which `report --csv` lists."
        )
    for ranking in rankings:
        for row in ranking.rows:
            if row.validation and member_folders(run := row.entry.runs[0]):
                metric = ranking.metric
                score = f"{metric.title} is {row.validation.mean:{metric.format_spec}}"
                label = f"the best run of {sweep_label}"
                return SelectedRun(run, run.metadata.trial_ids, label, f"Its validation {score}.")
    raise BadInput(f"Can't choose a best run: no network of {sweep_label} has a validation score.")


def _select_latest(commands: list[CommandRecord]) -> SelectedRun:
    if not commands[0].finished:
        raise _unfinished_error(commands[0], "The latest command")
    return select_last(merge_outcomes(commands[0].outcomes()), "the latest run")


def _select_best_of_sweep(commands: list[CommandRecord]) -> SelectedRun:
    """Return the best run of the latest sweep, or of the latest command if none was a sweep."""
    newest = commands[0]
    command = next((command for command in commands if command.is_sweep), newest)
    if command is not newest and not newest.finished:
        raise _unfinished_error(newest, "The latest command")
    kind = "sweep" if command.is_sweep else "command"
    if not (outcomes := command.outcomes()):
        raise _unfinished_error(command, f"The latest {kind}")
    label = f"the {kind} {command.name}"
    if not command.finished:
        label += f", in which only {len(outcomes):,} of {pluralize(command.jobs, 'job')} ended"
    return select_best(merge_outcomes(outcomes), label)


def _select_by_name(name: str, commands: list[CommandRecord], results: Path) -> SelectedRun:
    """Return the run that a command's folder, a job's key or a run's folder stands for."""
    for command in commands:
        if command.name == Path(name).name and not command.outcome_files():
            raise _unfinished_error(command, "That command")
    run_name = name.removeprefix("runs/")  # `predict` prints it with this prefix
    selection = select_jobs(run_name, results)
    for run in selection.jobs[-1].runs + selection.jobs[-1].baselines:
        if run.name == run_name:
            return SelectedRun(run, run.metadata.trial_ids, "the run that you named")
    last = "last finished run" if selection.unfinished else "last run"
    return select_last(selection.jobs, f"the {last} of {name}")


def _select_by_mlflow_id(run_id: str, results: Path) -> SelectedRun:
    """Return the run with this ID. For a child run, only its own trial is selected."""
    if not (parts := _logged_folder(run_id, results)):
        raise BadInput(f"The MLflow store has no Lockstep run with the ID {run_id}.")
    job, folder, *trial = parts
    if not (results / "runs" / job / folder).is_dir():
        raise BadInput(f"The run {run_id} is not in {results}. Name its folder with --results.")
    run = load_run(results / "runs" / job / folder)
    trial_ids = [trial_id for trial_id in run.metadata.trial_ids if trial in ([], [trial_id.name])]
    return SelectedRun(run, trial_ids, f"the MLflow run {run_id}")


def _logged_folder(run_id: str, results: Path) -> list[str]:
    """Return the parts of an MLflow run's path under `runs/`, or [] if there is no such run."""
    from lockstep.reporting.tracking.publish import find_run_folder  # only this needs MLflow

    folder = find_run_folder(results, run_id)
    return folder.split("/") if folder else []


def _unfinished_error(command: CommandRecord, label: str) -> BadInput:
    ended = len(command.outcome_files())
    progress = f" {ended:,} of its {command.jobs:,} jobs ended." if command.jobs > 1 else ""
    return BadInput(
        f"{label} ({command.name}) did not finish: {command.line or 'its record is unreadable'}\n"
        f"It was refused, interrupted or killed, or it is still running.{progress}"
    )
