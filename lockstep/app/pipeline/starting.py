"""Starting a training command, so that it leaves a record even if it is refused or killed.

Without that record, `predict latest` would take the model of the command before. This module
imports no large library, so the record comes first, and a wrong config is still refused quickly.
"""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lockstep.app.program import program
from lockstep.config.files import ConfigFiles
from lockstep.config.overrides import DEFAULT_RESULTS, absolute_path, results_override
from lockstep.errors import BadInput
from lockstep.results.storage.folder import (
    is_results_folder,
    require_no_foreign_files,
    require_writable,
)
from lockstep.results.storage.records import check_format
from lockstep.results.storage.starts import CommandStart, new_command_folder

if TYPE_CHECKING:
    from lockstep.config.launch import Command


class CommandStarter:
    """Records a command at once if its results folder exists, and then validates it.

    A new folder has no older model to mistake for this command's, so it is not created yet.
    """

    def __init__(
        self,
        overrides: list[str],
        sweep: bool,
        config_dir: Path | None = None,
        config_name: str | None = None,
        config_path: str | None = None,
    ) -> None:
        self.sweep, self.files = sweep, ConfigFiles(config_dir, config_name, config_path)
        folder = new_command_folder(absolute_path(results_override(overrides) or DEFAULT_RESULTS))
        self.record = CommandStart(folder, self._command_line(overrides), asks_for_sweep=sweep)
        self._save()

    def compose(self, overrides: list[str]) -> "Command":
        """Compose and validate the command's jobs and update its record, or raise `BadInput`."""
        from lockstep.config.launch import Command, infer_results_folder

        try:
            command = Command(overrides, self.sweep, *self.files)
        except BaseException:
            results, has_sweep_preset = infer_results_folder(overrides, self.files)
            self.record = replace(self.record, asks_for_sweep=self.sweep or has_sweep_preset)
            self._move_to(absolute_path(results))
            raise
        self.record = replace(self.record, line=self._command_line(overrides), jobs=command.jobs)
        self._move_to(command.results)
        command.require_implementations()
        require_writable(command.results)
        require_no_foreign_files(command.results)
        return command

    def _move_to(self, results: Path) -> None:
        """Move the record, since a config file may name another folder than the command line."""
        old_folder, folder = self.record.folder, results / "commands" / self.record.name
        self.record = replace(self.record, folder=folder)
        self._save()
        if old_folder != folder and old_folder.resolve() != folder.resolve():
            shutil.rmtree(old_folder, ignore_errors=True)

    def _save(self) -> None:
        """Save the record in the folder's existing format. `compose` reports a bad folder."""
        with suppress(OSError, ValueError, BadInput):
            if is_results_folder(self.record.results):
                self.record.save(check_format(self.record.results))

    def _command_line(self, overrides: list[str]) -> str:
        return program(*(["-m"] if self.sweep else []), *overrides, *self.files.arguments())
