"""Hydra: compose and check every job of a command, then hand the jobs to its launcher.

This drives Hydra's own application object, as `@hydra.main` does. The decorator can't be used:
it turns every error into a traceback and status 1, and its parser fails on Python 3.14.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeVar, cast

from hydra import initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import Container, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from yaml import YAMLError

from lockstep.config import messages
from lockstep.config.schema import Config
from lockstep.errors import BadInput, LockstepError
from lockstep.runs.code import source_sha256

Result = TypeVar("Result")

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"


class Launch(NamedTuple):
    """One call of Hydra."""

    overrides: list[str]
    sweep: bool
    jobs: list[list[str]]  # the overrides of each


class Command:
    """The jobs that some overrides ask for. Making one checks them all, or raises `BadInput`."""

    def __init__(
        self, overrides: list[str], sweep: bool = False, config_dir: Path | None = None
    ) -> None:
        # The results folder goes around Hydra, whose grammar refuses brackets, accents and ~, and
        # which would take the key for a config group if --config-dir had a folder of that name.
        self.overrides = [each for each in overrides if _key(each) != "results"]
        folders = [each.partition("=")[2] for each in overrides if _key(each) == "results"]
        self._folder = {"results": _unquoted(folders[-1])} if folders else {}
        if config_dir:
            location = _quoted(f"file://{config_dir.absolute()}")
            self.overrides.append(f"hydra.searchpath=[{location}]")
        with _hydra() as hydra, _explained():
            self._launches = [_launch(hydra, each, sweep) for each in self._presets(sweep)]
            jobs = [job for launch in self._launches for job in launch.jobs]
            self.configs = [self._validate(_compose(hydra, job)) for job in jobs]
        self.name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{os.getpid()}"
        self.results = Path(self.configs[0].results).expanduser().absolute()

    def as_yaml(self) -> str:
        return "---\n".join(OmegaConf.to_yaml(c.model_dump(by_alias=True)) for c in self.configs)

    def check_surroundings(self) -> None:
        """Raise `BadInput` unless the implementations exist and the results can be written."""
        for target in {target for config in self.configs for target in config.targets.values()}:
            if source_sha256(target) is None:
                module = target.partition(".")[0]
                raise BadInput(
                    f"Can't find {target}: no module {module} is installed or in this folder."
                )
        try:
            self.results.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.results).close()
        except OSError as error:
            cause = "it is a file" if self.results.is_file() else error.strerror
            raise BadInput(
                f"Can't write to the results folder {self.results}: {cause}. "
                "Choose another with results=FOLDER."
            ) from None

    def launch(self, task: Callable[[Config, list[str]], Result]) -> list[Result | LockstepError]:
        """Call the task with each job's config and the overrides that define the job.

        A job's error takes the place of its result, so that it neither stops nor hides the others.
        """

        def job(values: DictConfig) -> Result | LockstepError:
            overrides = HydraConfig.get().overrides.task
            defining = [each for each in overrides if _key(each) not in ("impl", "figures")]
            try:
                return task(self._validate(values), defining)
            except LockstepError as error:
                return error
            except OSError as error:  # such as a full disk
                return LockstepError(str(error))

        batches = []
        for number, launch in enumerate(self._launches):
            output = _quoted(str(self.results / "hydra" / f"{self.name}_{number}"))
            overrides = [f"hydra.run.dir={output}", f"hydra.sweep.dir={output}", *launch.overrides]
            with _hydra() as hydra:
                if launch.sweep:
                    batches += hydra.multirun("config", job, overrides)
                else:
                    batches.append([hydra.run("config", job, overrides)])
        return [returned.return_value for batch in batches for returned in batch]

    def _validate(self, values: DictConfig) -> Config:
        plain = _plain(OmegaConf.merge(values, self._folder))
        try:
            return Config.model_validate(plain)
        except ValidationError as error:
            raise BadInput(messages.explain_validation(error, plain)) from None

    def _presets(self, sweep: bool) -> list[list[str]]:
        """The overrides, once for each preset swept over. A preset may be a sweep itself, which
        Hydra would pass over in a sweep of presets."""
        presets = [each for each in self.overrides if _key(each) == "experiment"]
        if not (sweep and presets):
            return [self.overrides]
        others = [each for each in self.overrides if each not in presets]
        return [[*preset, *others] for preset in _expand(presets)]


def _launch(hydra: Any, overrides: list[str], sweep: bool) -> Launch:
    if not sweep and hydra.get_mode("config", overrides) != RunMode.MULTIRUN:
        return Launch(overrides, False, [overrides])
    _compose(hydra, _expand(overrides)[0])  # explains a wrong key better than what follows would
    sweeper = hydra.compose_config("config", overrides, RunMode.MULTIRUN).hydra.sweeper
    preset = [f"{key}={values}" for key, values in (sweeper.get("params") or {}).items()]
    return Launch(overrides, True, _expand([*preset, *overrides]))


def _expand(overrides: list[str]) -> list[list[str]]:
    parsed = OverridesParser.create().parse_overrides(overrides)
    jobs = BasicSweeper.split_arguments(parsed, max_batch_size=None)[0]
    if not jobs:
        raise BadInput("The sweep has no jobs: one of its ranges is empty.")
    return jobs


@contextmanager
def _hydra() -> Iterator[Any]:
    with initialize_config_dir(str(CONF), job_name="lockstep", version_base="1.3"):
        yield GlobalHydra.instance().hydra


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
        raise BadInput(messages.explain_hydra(error)) from None


def _compose(hydra: Any, overrides: list[str]) -> DictConfig:
    try:
        values = hydra.compose_config("config", overrides, RunMode.RUN)
    except HydraException as error:
        key = messages.refused_key(error)
        others = [override for override in overrides if _key(override) != key]
        if key is None or others == overrides:
            raise
        known = _plain(_compose(hydra, others))
        raise BadInput(messages.explain_unknown_key(key, known)) from None
    return OmegaConf.masked_copy(values, [key for key in values if key != "hydra"])


def _plain(values: Container) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(values, resolve=True, throw_on_missing=True))


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _unquoted(text: str) -> str:
    return text[1:-1] if text[:1] in "'\"" and text.endswith(text[:1]) else text


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
