"""A command's folder: what was typed, and each job's outcome.

A job writes its own outcome, wherever it ran. So a summary or a report needs nothing from Hydra's
launcher, and can be made of a sweep that is still going or was cut short.
"""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from lockstep.report.outcome import Outcome
from lockstep.storage.comparisons import load_comparison
from lockstep.storage.records import Unreadable, as_a, read_record, reading, write_record
from lockstep.storage.runs import load_run


@dataclass(frozen=True)
class CommandRecord:
    folder: Path
    line: str  # for a shell
    jobs: int
    started: float

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def results(self) -> Path:
        return self.folder.parents[1]

    def add(self, number: int, outcome: Outcome) -> None:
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

    def save(self) -> None:
        facts = {"line": self.line, "jobs": self.jobs, "started": self.started}
        write_record(self.folder / "command.json", facts)

    def ended(self) -> list[Path]:
        return sorted(self.folder.glob("jobs/*.json"))

    def outcomes(self) -> list[Outcome]:
        return [self._outcome(file) for file in self.ended()]

    def _outcome(self, file: Path) -> Outcome:
        with reading(file):
            facts, folder = read_record(file), self.results / "runs"
            try:
                for key in ("runs", "baselines"):
                    facts[key] = [load_run(folder / name) for name in facts[key]]
                if facts["comparison"]:
                    facts["comparison"] = load_comparison(folder / facts["comparison"])
            except Unreadable as error:
                facts |= {"runs": [], "baselines": [], "comparison": None}
                facts["problems"].append([str(error), error.status])
            return as_a(Outcome, facts)


def begin_command(results: Path, line: str, jobs: int) -> CommandRecord:
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"
    record = CommandRecord(results / "commands" / name, line, jobs, time.time())
    record.save()
    return record


def commands_in(results: Path) -> list[CommandRecord]:
    """From the newest, those of which a job has ended."""
    found = []
    for file in results.glob("commands/*/command.json"):
        with suppress(Unreadable), reading(file):
            found.append(as_a(CommandRecord, read_record(file) | {"folder": file.parent}))
    return sorted(filter(CommandRecord.ended, found), key=lambda each: -each.started)
