"""Starting a training command, so that it leaves a record even if it is refused or killed.

Without that record, `predict latest` would take the model of the command before. This module
imports no large library, so the record comes first, and a wrong config is still refused quickly.
"""

import os
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lockstep.app.program import program
from lockstep.config.results_folder import DEFAULT_RESULTS, results_override
from lockstep.errors import BadInput
from lockstep.results.storage.folder import (
    is_results_folder,
    require_no_foreign_files,
    require_writable,
)
from lockstep.results.storage.records import read_format
from lockstep.results.storage.starts import CommandStart, new_command_folder

if TYPE_CHECKING:
    from lockstep.config.launch import Command


class CommandStarter:
    """Making one records the command, if its results folder exists already.

    A folder that doesn't exist has no older model to be mistaken for this command's, and is
    created only when the command is ready to train.
    """

    def __init__(self, overrides: list[str], sweep: bool, config_dir: Path | None = None) -> None:
        self.sweep, self.config_dir = sweep, config_dir
        folder = new_command_folder(_absolute(results_override(overrides) or DEFAULT_RESULTS))
        self.record = CommandStart(folder, self._line(overrides), asks_for_sweep=sweep)
        self._save()

    def checked(self, overrides: list[str]) -> "Command":
        """Return the command's jobs, or raise `BadInput`."""
        from lockstep.config.launch import Command, infer_results_folder

        try:
            command = Command(overrides, self.sweep, self.config_dir)
        except BaseException:
            results, has_sweep_preset = infer_results_folder(overrides, self.config_dir)
            self.record = replace(self.record, asks_for_sweep=self.sweep or has_sweep_preset)
            self._move_to(_absolute(results))
            raise
        self.record = replace(self.record, line=self._line(overrides), jobs=command.jobs)
        self._move_to(command.results)
        command.require_implementations()
        require_writable(command.results)
        require_no_foreign_files(command.results)
        return command

    def _move_to(self, results: Path) -> None:
        """A config file may name another results folder than the command line suggested."""
        earlier = self.record.folder
        self.record = replace(self.record, folder=results / "commands" / earlier.name)
        self._save()
        if earlier != self.record.folder and earlier.resolve() != self.record.folder.resolve():
            shutil.rmtree(earlier, ignore_errors=True)

    def _save(self) -> None:
        """The record is in the folder's own format, which only training raises. Whatever is wrong
        with the folder is reported later, by `checked`."""
        with suppress(OSError, ValueError, BadInput):
            if is_results_folder(self.record.results):
                self.record.save(read_format(self.record.results))

    def _line(self, overrides: list[str]) -> str:
        words = ["-m", *overrides] if self.sweep else list(overrides)
        if self.config_dir:
            words += ["--config-dir", str(self.config_dir)]
        return f"{program()} {shlex.join(words)}".strip()


def _absolute(folder: str) -> Path:
    return Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111
