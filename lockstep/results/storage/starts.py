"""The record of a training command's start. It is written before any large library is imported."""

import secrets
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from lockstep.results.storage.records import FORMAT, to_record, write_record

COMMAND_FILE = "command.json"
TIME_IN_NAME = "%Y-%m-%d_%H-%M-%S"


@dataclass(frozen=True)
class CommandStart:
    folder: Path
    line: str  # the command line, quoted for a shell
    jobs: int = 0  # how many; 0 until the config has been accepted
    started: float = field(default_factory=time.time)
    asks_for_sweep: bool = False  # used only while the number of jobs is unknown

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def results(self) -> Path:
        return self.folder.parents[1]

    @property
    def is_sweep(self) -> bool:
        return self.jobs > 1 if self.jobs else self.asks_for_sweep

    def save(self, format_number: int = FORMAT) -> None:
        write_record(self.folder / COMMAND_FILE, to_record(self) | {"format": format_number})


def new_command_folder(results: Path) -> Path:
    return results / "commands" / f"{datetime.now():{TIME_IN_NAME}}_{secrets.token_hex(3)}"
