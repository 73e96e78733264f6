"""Hydra: compose and check every job of a command, then hand the jobs to its launcher.

This drives Hydra's own application object, as `@hydra.main` does. The decorator can't be used:
it turns every error into a traceback and status 1, and its parser fails on Python 3.14.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from hydra import initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError, safe_dump_all

from lockstep.config import messages
from lockstep.config.overrides import job_defining_overrides, override_key
from lockstep.config.quoting import quote_for_hydra, quote_override
from lockstep.config.results_folder import DEFAULT_RESULTS, results_override
from lockstep.config.schema import Config
from lockstep.config.search import corners, is_search, search_settings
from lockstep.core.metrics import Metric
from lockstep.core.source_hash import source_sha256
from lockstep.errors import BadInput

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"
JOBLIB_START = "lockstep.training.workers.parent_watchdog.exit_with_parent"


class JobRequest(NamedTuple):
    """A job, as Hydra hands it over."""

    number: int  # in its command, from 0
    overrides: list[str]  # those that define it
    values: dict[str, Any]  # its config. A search can propose one that is not valid


class Launch(NamedTuple):
    """One call of Hydra."""

    overrides: list[str]
    jobs: list[list[str]]  # the overrides of each, or in a search of some examples
    sweeper: DictConfig | None = None
    launcher: str = "basic"

    @property
    def size(self) -> int:
        return self.sweeper.n_trials if self.sweeper and is_search(self.sweeper) else len(self.jobs)


class Command:
    """The jobs that some overrides ask for. Making one checks them all, or raises `BadInput`."""

    def __init__(
        self, overrides: list[str], sweep: bool = False, config_dir: Path | None = None
    ) -> None:
        # The results folder goes around Hydra, whose grammar refuses brackets, accents and ~, and
        # which would take the key for a config group if --config-dir had a folder of that name.
        self.overrides = [
            quote_override(each, sweep) for each in overrides if override_key(each) != "results"
        ]
        self._folder = _results_setting(overrides)
        if config_dir:
            if not config_dir.is_dir():
                raise BadInput(f"--config-dir {config_dir} is not a folder.")
            self.overrides.append(_search_path(config_dir))
        self.configs: list[Config] = []
        self._launches: list[Launch] = []
        with _hydra() as hydra, _explained():
            for each in self._presets(sweep):
                self._add(hydra, _launch(hydra, each, sweep))
        if len({config.compare for config in self.configs}) > 1:
            raise BadInput(
                "A sweep has one compare.metric and one compare.margin. For another, run it again: "
                "nothing is trained twice."
            )
        self.results = Path(self.configs[0].results).expanduser().absolute()
        self.jobs = sum(launch.size for launch in self._launches)
        self.is_sweep = any(launch.sweeper for launch in self._launches)
        self.is_search = any(each.sweeper and is_search(each.sweeper) for each in self._launches)
        self.launcher = self._launches[0].launcher
        self.job_overrides = [
            job_defining_overrides(job) for launch in self._launches for job in launch.jobs
        ]

    def as_yaml(self) -> str:
        values = (config.model_dump(by_alias=True) for config in self.configs)
        return safe_dump_all(values, sort_keys=False, allow_unicode=True)

    def require_implementations(self) -> None:
        """Raise `BadInput` unless the module of each implementation can be found."""
        for target in {target for config in self.configs for target in config.targets.values()}:
            if source_sha256(target) is None:
                module = target.partition(".")[0]
                raise BadInput(
                    f"Can't find {target}: no module {module} is installed or in this folder."
                )

    def launch(self, task: Callable[[JobRequest], float], folder: Path, metric: Metric) -> None:
        """Have the task called for each job. What it returns is a search's score, in the metric."""
        first = 0
        for number, launch in enumerate(self._launches):
            output = quote_for_hydra(str(folder / str(number)))
            overrides = [f"hydra.run.dir={output}", f"hydra.sweep.dir={output}", *launch.overrides]
            if self.is_search:
                direction = "maximize" if metric.higher_is_better else "minimize"
                overrides.append(f"hydra.sweeper.direction={direction}")
            with _hydra() as hydra:
                start = hydra.multirun if launch.sweeper else hydra.run
                start("config", partial(_call, task, first, self._folder), overrides)
            first += launch.size

    def _add(self, hydra: Any, launch: Launch) -> None:
        composed = (_compose(hydra, job) for job in launch.jobs)
        configs = [messages.validate_config(_plain(each, self._folder)) for each in composed]
        overrides = list(launch.overrides)
        if launch.sweeper and is_search(launch.sweeper):
            overrides += search_settings(launch.sweeper, configs)
        if launch.launcher == "joblib":
            start = f"_target_:{JOBLIB_START},_partial_:true,pid:{os.getpid()}"
            overrides.append(f"+hydra.launcher.initializer={{{start}}}")
        self.configs += configs
        self._launches.append(launch._replace(overrides=overrides))

    def _presets(self, sweep: bool) -> list[list[str]]:
        """The overrides, once for each preset swept over. A preset may be a sweep itself, which
        Hydra would pass over in a sweep of presets."""
        presets = [each for each in self.overrides if override_key(each) == "experiment"]
        if not (sweep and presets):
            return [self.overrides]
        others = [each for each in self.overrides if each not in presets]
        return [[*preset, *others] for preset in _expand(presets)] or [self.overrides]


def infer_results_folder(overrides: list[str], config_dir: Path | None) -> tuple[str, bool]:
    """Return the results folder of a command that was refused, and whether its preset is a sweep.

    Config files can decide both, so this composes as many of the chosen files as it can.
    """
    typed = _results_setting(overrides)
    results, is_sweep = typed.get("results") or DEFAULT_RESULTS, False
    if not (config_dir or "${" in results or "experiment" in map(override_key, overrides)):
        return results, is_sweep
    accepted = [_search_path(config_dir)] if config_dir and config_dir.is_dir() else []
    choices = [
        each
        for each in overrides
        if "." not in override_key(each) and override_key(each) != "results"
    ]
    refusals = (HydraException, OmegaConfBaseException, YAMLError, ValueError, BadInput)
    with suppress(*refusals), _hydra() as hydra:
        for more in [[], *([choice] for choice in choices)]:
            with suppress(*refusals):
                tried = [*accepted, *corners(more)[0]]
                values = hydra.compose_config("config", tried, RunMode.RUN)
                accepted, is_sweep = tried, values.hydra.mode == RunMode.MULTIRUN
                results = str(OmegaConf.merge(values, typed).results)
    return results, is_sweep


def _results_setting(overrides: list[str]) -> dict[str, str]:
    folder = results_override(overrides)
    return {} if folder is None else {"results": folder}


def _search_path(config_dir: Path) -> str:
    return f"hydra.searchpath=[{quote_for_hydra(f'file://{config_dir.absolute()}')}]"


def _call(
    task: Callable[[JobRequest], float], first: int, folder: dict[str, str], values: DictConfig
) -> float:
    hydra = HydraConfig.get()
    number = first + OmegaConf.select(cast(DictConfig, hydra), "job.num", default=0)
    return task(
        JobRequest(
            number, job_defining_overrides(list(hydra.overrides.task)), _plain(values, folder)
        )
    )


def _launch(hydra: Any, overrides: list[str], sweep: bool) -> Launch:
    if not sweep and hydra.get_mode("config", overrides) != RunMode.MULTIRUN:
        return Launch(overrides, [overrides])
    _compose(hydra, corners(overrides)[0])  # explains a wrong key better than what follows would
    settings = hydra.compose_config("config", overrides, RunMode.MULTIRUN).hydra
    preset = [f"{key}={values}" for key, values in (settings.sweeper.get("params") or {}).items()]
    jobs = (corners if is_search(settings.sweeper) else _expand)([*preset, *overrides])
    return Launch(overrides, jobs, settings.sweeper, settings.runtime.choices["hydra/launcher"])


def _expand(overrides: list[str]) -> list[list[str]]:
    parsed = OverridesParser.create().parse_overrides(overrides)
    if intervals := [each.input_line for each in parsed if each.is_interval_sweep()]:
        raise BadInput(f"{intervals[0]} needs a search: add hydra/sweeper=optuna.")
    return BasicSweeper.split_arguments(parsed, max_batch_size=None)[0]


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
        others = [override for override in overrides if override_key(override) != key]
        if key is None or others == overrides:
            raise
        known = _plain(_compose(hydra, others))
        raise BadInput(messages.explain_unknown_key(key, known)) from None
    return OmegaConf.masked_copy(values, [key for key in values if key != "hydra"])


def _plain(*parts: DictConfig | dict[str, str]) -> dict[str, Any]:
    values = OmegaConf.merge(*parts)
    return cast(dict[str, Any], OmegaConf.to_container(values, resolve=True, throw_on_missing=True))
