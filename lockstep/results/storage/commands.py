"""A command's folder: what was typed, and each job's outcome.

Each job writes its own outcome, wherever it ran. So a summary or a report needs nothing from
Hydra's launcher, and also works for a sweep that is still running or was interrupted.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from lockstep.results.outcome import JobOutcome
from lockstep.results.storage import records
from lockstep.results.storage.comparisons import load_comparison
from lockstep.results.storage.runs import load_run
from lockstep.results.storage.starts import COMMAND_FILE, TIME_IN_NAME, CommandStart


@dataclass(frozen=True)
class CommandRecord(CommandStart):
    """A training command, and the outcomes of those of its jobs that have ended."""

    @property
    def finished(self) -> bool:
        """Return whether every job has ended, successfully or not."""
        return 0 < self.jobs <= len(self.outcome_files())

    def save_outcome(self, number: int, outcome: JobOutcome) -> None:
        """Save a job's outcome. It refers to its runs by name, so the results folder can move."""
        names = {
            "runs": [run.name for run in outcome.runs],
            "baselines": [run.name for run in outcome.baselines],
            "comparison": outcome.comparison and outcome.comparison.name,
        }
        records.write_record(self.folder / "jobs" / f"{number:06}.json", vars(outcome) | names)

    def mark_complete(self) -> "CommandRecord":
        """Set the number of jobs to those that ended, since a search may use up its grid early."""
        record = replace(self, jobs=len(self.outcome_files()))
        if record != self:
            record.save()
        return record

    def outcome_files(self) -> list[Path]:
        return sorted(self.folder.glob("jobs/*.json"))

    def outcomes(self) -> list[JobOutcome]:
        return [self._load_outcome(file) for file in self.outcome_files()]

    def _load_outcome(self, file: Path) -> JobOutcome:
        """Load an outcome with its runs. If those are unreadable, the job counts as failed."""
        with records.translate_read_errors(file):
            record, folder = records.read_record(file), self.results / "runs"
            if record["format"] < 4:  # a convention was its topic and these three values
                record["conventions"] = [
                    (topic, dict(zip(("scratch", "keras", "torch"), values, strict=True)))
                    for topic, *values in record["conventions"]
                ]
            try:
                for key in ("runs", "baselines"):
                    record[key] = [load_run(folder / name) for name in record[key]]
                if record["comparison"]:
                    record["comparison"] = load_comparison(folder / record["comparison"])
            except records.UnreadableResults as error:
                record |= {"runs": [], "baselines": [], "comparison": None}
                record["problems"].append([str(error), error.status])
            return records.parse_record(JobOutcome, record)


def list_commands(results: Path) -> list[CommandRecord]:
    """Return all training commands, newest first, even those in which no job has ended."""
    commands = []
    for folder in results.glob("commands/*"):
        try:
            commands.append(records.load_record(CommandRecord, folder / COMMAND_FILE))
        except records.READ_ERRORS:  # it was killed, or the disk was full, as it wrote its record
            with suppress(ValueError):
                started = datetime.strptime(folder.name.rpartition("_")[0], TIME_IN_NAME)
                commands.append(CommandRecord(folder, "", started=started.timestamp()))
    return sorted(commands, key=lambda command: -command.started)


def commands_with_outcomes(results: Path) -> list[CommandRecord]:
    """Return the commands in which a job has ended, newest first."""
    return [record for record in list_commands(results) if record.jobs and record.outcome_files()]


class JobSelection(NamedTuple):
    """The jobs that a report is about."""

    command: CommandRecord
    jobs: list[JobOutcome]
    unfinished: int = 0  # jobs of the command that are still running, or were interrupted
    stem: str = "report"  # of the report's file name
