"""Composing the configs of one command from what was typed."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import GrammarParseError, OmegaConfBaseException
from yaml import YAMLError

from lockstep.config import messages
from lockstep.config.files import ConfigFiles
from lockstep.config.hydra_internals import (
    CachingLoader,
    Glob,
    Hydra,
    hydra_application,
    parse_override,
    set_current_job,
)
from lockstep.config.overrides import override_key
from lockstep.config.quoting import quote_for_hydra, quote_override
from lockstep.errors import BadInput

COMPOSE_ERRORS = (HydraException, OmegaConfBaseException, YAMLError, ValueError)
SINGLE_CHOICE_GROUPS = ("optimizer", "experiment")  # their names select another config file


class Composer:
    """Composes configs from one set of files. Its other methods work only inside `session`.

    The results folder is given apart from the overrides. Hydra's grammar refuses brackets, accents
    and ~, and it would take the key for a config group if --config-dir had a folder of that name.
    """

    def __init__(self, files: ConfigFiles, results: str | None) -> None:
        self.primary = files.primary
        self.loader = CachingLoader(files, results)

    @contextmanager
    def session(self) -> Iterator[Hydra]:
        """Start Hydra, and turn its errors into `BadInput`."""
        try:
            with hydra_application(self.loader) as application:
                yield application
        except COMPOSE_ERRORS as error:
            raise BadInput(messages.explain_hydra_error(error)) from None

    def prepare(self, typed: list[str], sweep: bool) -> list[str]:
        """Return the typed overrides in the form that Hydra takes."""
        overrides = [quote_override(o, sweep) for o in typed if override_key(o) != "results"]
        for override in overrides:
            _check_override(override)
        if any(override.startswith("+experiment=") for override in overrides):
            # Hydra refuses to add a group that the defaults list has already, even as null.
            paths = [o for o in overrides if override_key(o) == "hydra.searchpath"]
            if "experiment" in self.compose_sweep(paths).hydra.runtime.choices:
                return [o[1:] if o.startswith("+experiment=") else o for o in overrides]
        return overrides

    def expand_globs(self, overrides: list[str]) -> list[str]:
        """Replace each `glob(...)` with the choices that it matches, so any sweeper can take it."""
        paths = [o for o in overrides if override_key(o) == "hydra.searchpath"]
        expanded = []
        for override in overrides:
            parsed = parse_override(override)
            if isinstance(glob := parsed.value(), Glob):
                group = parsed.key_or_group
                options = self.loader.get_group_options(
                    group, config_name=self.primary, overrides=paths
                )
                if not (matches := glob.filter(options)):
                    raise BadInput(messages.explain_empty_glob(override, group, options))
                override = (
                    f"{parsed.get_key_element()}=choice({','.join(map(quote_for_hydra, matches))})"
                )
            expanded.append(override)
        return expanded

    def compose_sweep(self, overrides: list[str]) -> DictConfig:
        """Return the config of a whole command, in which swept keys keep their defaults."""
        return self.loader.load_configuration(
            self.primary, overrides, RunMode.MULTIRUN, validate_sweep_overrides=False
        )

    def compose_job(self, overrides: list[str]) -> DictConfig:
        """Return one job's config. For an unknown key, raise `BadInput` with a suggestion."""
        try:
            return self.loader.load_configuration(self.primary, overrides, RunMode.RUN)
        except HydraException as error:
            key = messages.unknown_key(error)
            others = [override for override in overrides if override_key(override) != key]
            if key is None or others == overrides:
                raise
            values = OmegaConf.to_container(_without_hydra(self.compose_job(others)))
            raise BadInput(messages.explain_unknown_key(key, cast(Any, values))) from None

    def job_values(self, overrides: list[str], number: int | None = None) -> dict[str, Any]:
        """Return a job's values before it is launched. Only the jobs of a sweep have a number."""
        config = self.compose_job(overrides)
        hydra = config.hydra
        hydra.mode = RunMode.RUN if number is None else RunMode.MULTIRUN
        if number is not None:
            hydra.job.id = hydra.job.num = number
        set_current_job(config)
        folders = [hydra.run.dir] if number is None else [hydra.sweep.dir, hydra.sweep.subdir]
        OmegaConf.set_readonly(hydra, False)
        hydra.runtime.output_dir = str(Path(*map(str, folders)).absolute())
        set_current_job(config)
        return resolve(_without_hydra(config))


def resolve(config: DictConfig) -> dict[str, Any]:
    """Return the config as a dict, with its interpolations replaced by their values."""
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def _check_override(override: str) -> None:
    """Raise `BadInput` for the mistakes about which Hydra's own message would not help."""
    key, value = override_key(override), override.partition("=")[2]
    if key in SINGLE_CHOICE_GROUPS and value.startswith("["):
        choices = value.replace("[", "").replace("]", "")
        raise BadInput(f"{key} takes one choice, not a list. To try each, write -m {key}={choices}")
    if "${" in value:
        try:
            OmegaConf.create([value])
        except GrammarParseError:
            raise BadInput(
                f"Can't read the interpolation in {override}. Write ${{KEY}} for a key's value, "
                "or \\${ for those two characters."
            ) from None


def _without_hydra(config: DictConfig) -> DictConfig:
    config = copy.deepcopy(config)
    with open_dict(config):
        del config["hydra"]
    return config
