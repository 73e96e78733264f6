"""What a report is about: all the jobs of a command, or one of them."""

import re
from pathlib import Path
from typing import NamedTuple

from lockstep.errors import BadInput
from lockstep.report.outcome import Outcome, merged
from lockstep.storage.commands import CommandRecord, commands_in

MLFLOW_ID = re.compile(r"[0-9a-f]{32}")


class Subject(NamedTuple):
    command: CommandRecord
    jobs: list[Outcome]
    unfinished: int = 0  # jobs of the command that are still going, or were cut short
    stem: str = "report"  # for the name of its file


def find_subject(what: str, results: Path) -> Subject:
    commands = commands_in(results)
    if not commands:
        raise BadInput(f"No job has ended in {results} yet.")
    for command in commands:
        if what == "latest" or Path(what).name == command.name:
            outcomes = command.outcomes()
            return Subject(command, merged(outcomes), command.jobs - len(outcomes))

    name = _run_name(what, results) if MLFLOW_ID.fullmatch(what) else what
    # The command that trained a run comes before those that only compared it or skipped it.
    matches = [
        (run.attempt.command != command.name and name == run.name, number, command, job)
        for number, command in enumerate(commands)
        for job in merged(command.outcomes())
        for run in job.runs + job.baselines
        if name in (run.name, run.attempt.job)
    ]
    if not matches:
        newest = ", ".join(command.name for command in commands[:3])
        raise BadInput(
            f"{results} has no command, job or finished run called {what}. "
            f"Its newest commands: {newest}."
        )
    *_, command, job = min(matches, key=lambda match: match[:2])
    return Subject(command, [job], stem=f"report.{job.job}")


def _run_name(run_id: str, results: Path) -> str | None:
    from lockstep.tracking.publish import folder_of  # nothing else in a report needs MLflow

    folder = folder_of(results, run_id)
    return folder and "/".join(folder.split("/")[:2])
