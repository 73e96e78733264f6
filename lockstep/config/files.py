"""Where a command's config files are, without importing Hydra."""

from pathlib import Path
from typing import NamedTuple

from lockstep.config.overrides import absolute_path
from lockstep.core.implementations import CONF
from lockstep.errors import BadInput


class ConfigFiles(NamedTuple):
    """The values of Hydra's three options that choose config files."""

    config_dir: Path | None = None  # searched after Lockstep's own folder
    config_name: str | None = None  # the primary config
    config_path: str | None = None  # searched before Lockstep's own folder

    @property
    def primary(self) -> str:
        return self.config_name or "config"

    def arguments(self) -> list[str]:
        """Return the command-line arguments that choose these files."""
        options = zip(("--config-dir", "--config-name", "--config-path"), self, strict=True)
        return [word for flag, value in options if value for word in (flag, str(value))]

    def search_path(self) -> dict[str, str]:
        """Return the places to search, in order, under the provider names that Hydra shows."""
        places = {"main": f"file://{CONF}"}
        if path := self.config_path:
            main = path if path.startswith("pkg://") else _folder_url("--config-path", path)
            places = {"main": main, "lockstep": places["main"]}
        if self.config_dir:
            places["command-line"] = _folder_url("--config-dir", str(self.config_dir))
        return places


def _folder_url(option: str, folder: str) -> str:
    if not absolute_path(folder).is_dir():
        raise BadInput(f"{option} {folder} is not a folder.")
    return f"file://{absolute_path(folder)}"
