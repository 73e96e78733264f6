"""What a report is about: all the jobs of a command, or one of them."""

import re
from pathlib import Path

from lockstep.errors import BadInput
from lockstep.results.outcome import merge_outcomes
from lockstep.results.storage.commands import JobSelection, commands_with_outcomes

MLFLOW_ID = re.compile(r"[0-9a-f]{32}")


def select_jobs(what: str, results: Path) -> JobSelection:
    commands = commands_with_outcomes(results)
    if not commands:
        raise BadInput(f"No job has ended in {results} yet.")
    for command in commands:
        if what == "latest" or Path(what).name == command.name:
            outcomes = command.outcomes()
            return JobSelection(command, merge_outcomes(outcomes), command.jobs - len(outcomes))

    name = _run_name(what, results) if MLFLOW_ID.fullmatch(what) else what
    # The command that trained a run comes before those that only compared it or skipped it.
    matches = [
        (run.metadata.command != command.name and name == run.name, number, command, job)
        for number, command in enumerate(commands)
        for job in merge_outcomes(command.outcomes())
        for run in job.runs + job.baselines
        if name in (run.name, run.metadata.job)
    ]
    if not matches:
        newest = ", ".join(command.name for command in commands[:3])
        raise BadInput(
            f"{results} has no command, job or finished run called {what}. "
            f"Its newest commands: {newest}."
        )
    *_, command, job = min(matches, key=lambda match: match[:2])
    return JobSelection(command, [job], stem=f"report.{job.job}")


def _run_name(run_id: str, results: Path) -> str | None:
    from lockstep.reporting.tracking.publish import (
        find_run_folder,  # nothing else in a report needs MLflow
    )

    folder = find_run_folder(results, run_id)
    return folder and "/".join(folder.split("/")[:2])
