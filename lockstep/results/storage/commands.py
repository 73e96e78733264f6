"""A command's folder: what was typed, and each job's outcome.

A job writes its own outcome, wherever it ran. So a summary or a report needs nothing from Hydra's
launcher, and can be made of a sweep that is still going or was cut short.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from lockstep.results.outcome import JobOutcome
from lockstep.results.storage.comparisons import load_comparison
from lockstep.results.storage.records import (
    UnreadableResults,
    parse_record,
    read_record,
    translate_read_errors,
    write_record,
)
from lockstep.results.storage.runs import load_run
from lockstep.results.storage.starts import RECORD, TIME_IN_NAME, CommandStart


@dataclass(frozen=True)
class CommandRecord(CommandStart):
    @property
    def finished(self) -> bool:
        """Whether every job has ended, well or badly."""
        return 0 < self.jobs <= len(self.ended())

    def add(self, number: int, outcome: JobOutcome) -> None:
        """Its runs and its comparison go by name, so that the results folder can move."""
        named = {
            "runs": [run.name for run in outcome.runs],
            "baselines": [run.name for run in outcome.baselines],
            "comparison": outcome.comparison and outcome.comparison.name,
        }
        write_record(self.folder / "jobs" / f"{number:06}.json", vars(outcome) | named)

    def completed(self) -> "CommandRecord":
        """A search of a grid stops when the grid is done, with fewer jobs than it was allowed."""
        record = replace(self, jobs=len(self.ended()))
        if record != self:
            record.save()
        return record

    def ended(self) -> list[Path]:
        return sorted(self.folder.glob("jobs/*.json"))

    def outcomes(self) -> list[JobOutcome]:
        return [self._outcome(file) for file in self.ended()]

    def _outcome(self, file: Path) -> JobOutcome:
        with translate_read_errors(file):
            facts, folder = read_record(file), self.results / "runs"
            try:
                for key in ("runs", "baselines"):
                    facts[key] = [load_run(folder / name) for name in facts[key]]
                if facts["comparison"]:
                    facts["comparison"] = load_comparison(folder / facts["comparison"])
            except UnreadableResults as error:
                facts |= {"runs": [], "baselines": [], "comparison": None}
                facts["problems"].append([str(error), error.status])
            return parse_record(JobOutcome, facts)


def list_commands(results: Path) -> list[CommandRecord]:
    """Return the training commands from the newest, with those that ended no job."""
    found = []
    for folder in results.glob("commands/*"):
        try:
            with translate_read_errors(folder):
                found.append(
                    parse_record(CommandRecord, read_record(folder / RECORD) | {"folder": folder})
                )
        except UnreadableResults:  # it was killed, or the disk was full, as it wrote its record
            with suppress(ValueError):
                started = datetime.strptime(folder.name.rpartition("_")[0], TIME_IN_NAME)
                found.append(CommandRecord(folder, "", started=started.timestamp()))
    return sorted(found, key=lambda each: -each.started)


def commands_with_outcomes(results: Path) -> list[CommandRecord]:
    """Return the commands in which a job has ended, from the newest."""
    return [each for each in list_commands(results) if each.jobs and each.ended()]


class JobSelection(NamedTuple):
    command: CommandRecord
    jobs: list[JobOutcome]
    unfinished: int = 0  # jobs of the command that are still going, or were cut short
    stem: str = "report"  # for the name of its file
