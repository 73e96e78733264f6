"""Composing and validating every job of a command, then handing the jobs to Hydra's launcher.

`@hydra.main` can't be used: it turns every error into a traceback and status 1, and its argument
parser fails on Python 3.14.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError, safe_dump_all

from lockstep.config import messages, sweeps
from lockstep.config.frameworks import explain_missing_framework
from lockstep.config.overrides import (
    DEFAULT_RESULTS,
    job_defining_overrides,
    override_key,
    results_override,
)
from lockstep.config.quoting import quote_for_hydra, quote_override
from lockstep.config.schema import Config
from lockstep.core.metrics import Metric
from lockstep.core.source_hash import source_sha256
from lockstep.errors import BadInput, warn

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"
JOBLIB_INITIALIZER = "lockstep.training.workers.parent_watchdog.exit_with_parent"
COMPOSE_ERRORS = (HydraException, OmegaConfBaseException, YAMLError, ValueError)

initialize_hydra = partial(initialize_config_dir, str(CONF), "lockstep", version_base="1.3")


class JobRequest(NamedTuple):
    """A job as Hydra's launcher passes it in."""

    number: int  # within its command, from 0
    overrides: list[str]  # those that define the job
    values: dict[str, Any]  # not yet validated, since a search can propose an invalid config


class Launch(NamedTuple):
    """One call of Hydra's `run` or `multirun`."""

    overrides: list[str]
    jobs: list[list[str]]  # the overrides of each job, or of a sample of a search's jobs
    is_sweep: bool = False
    search: DictConfig | None = None  # Optuna's settings
    launcher: str = "basic"
    composed: DictConfig | None = None  # the config of a single job, which is not composed again

    @property
    def size(self) -> int:
        return self.search.n_trials if self.search else len(self.jobs)


class Command:
    """The jobs that a command line asks for. Raises `BadInput` if any of them is invalid."""

    def __init__(
        self, overrides: list[str], sweep: bool = False, config_dir: Path | None = None
    ) -> None:
        # The results folder bypasses Hydra, whose grammar refuses brackets, accents and ~, and
        # which would take the key for a config group if --config-dir had a folder of that name.
        self._results = results_override(overrides)
        overrides = [quote_override(o, sweep) for o in overrides if override_key(o) != "results"]
        if config_dir:
            if not config_dir.is_dir():
                raise BadInput(f"--config-dir {config_dir} is not a folder.")
            overrides.append(_search_path(config_dir))
        self.configs: list[Config] = []
        self._launches: list[Launch] = []
        self._skipped: dict[str, str] = {}  # a warning for each trainer class that is left out
        try:
            with initialize_hydra():
                for group in _split_by_preset(overrides) if sweep else [overrides]:
                    self._add(_plan_launch(group, sweep))
        except COMPOSE_ERRORS as error:
            raise BadInput(messages.explain_hydra_error(error)) from None
        if len({config.compare for config in self.configs}) > 1:
            raise BadInput(
                "A sweep has one compare.metric and one compare.margin. To see another, run the "
                "sweep again with that value. Finished jobs are not trained again."
            )
        launches = self._launches
        self.results = Path(self.configs[0].results).expanduser().absolute()
        self.jobs = sum(launch.size for launch in launches)
        self.is_sweep = any(launch.is_sweep for launch in launches)
        self.is_search = any(launch.search for launch in launches)
        self.launcher = launches[0].launcher
        self.job_overrides = [job_defining_overrides(j) for launch in launches for j in launch.jobs]

    def as_yaml(self) -> str:
        values = (config.model_dump(by_alias=True) for config in self.configs)
        return safe_dump_all(values, sort_keys=False, allow_unicode=True)

    def require_implementations(self) -> None:
        """Raise `BadInput` if an implementation can't run, and warn of those that are left out."""
        for name, target in dict.fromkeys(item for c in self.configs for item in c.targets.items()):
            if source_sha256(target) is None:
                module = target.partition(".")[0]
                raise BadInput(
                    f"Can't find {target}: no module {module} is installed or in this folder."
                )
            if reason := explain_missing_framework(target):
                raise BadInput(f"Can't run impl={name}: {reason}")
        for warning in self._skipped.values():
            warn(warning)

    def launch(self, task: Callable[[JobRequest], float], folder: Path, metric: Metric) -> None:
        """Call the task for each job. A search optimises the metric, which the task returns."""
        first_number = 0
        for index, launch in enumerate(self._launches):
            output = quote_for_hydra(str(folder / str(index)))
            overrides = [f"hydra.run.dir={output}", f"hydra.sweep.dir={output}", *launch.overrides]
            if self.is_search:
                direction = "maximize" if metric.higher_is_better else "minimize"
                overrides.append(f"hydra.sweeper.direction={direction}")
            function = partial(_call_task, task, first_number, self._results, set(self._skipped))
            with initialize_hydra():
                # Hydra has no public way to launch but its decorator, which calls these methods.
                application: Any = GlobalHydra.instance().hydra
                start = application.multirun if launch.is_sweep else application.run
                start("config", function, overrides)
            first_number += launch.size

    def _add(self, launch: Launch) -> None:
        """Validate the launch's jobs, and add the overrides that its sweeper and launcher need."""
        composed = [launch.composed] if launch.composed else map(_compose, launch.jobs)
        values = (_to_dict(config, self._results) for config in composed)
        configs = [self._skip_missing(messages.validate_config(job)) for job in values]
        overrides = list(launch.overrides)
        if launch.search:
            overrides += sweeps.search_overrides(launch.search, configs)
        if launch.launcher == "joblib":
            initializer = f"_target_:{JOBLIB_INITIALIZER},_partial_:true,pid:{os.getpid()}"
            overrides.append(f"+hydra.launcher.initializer={{{initializer}}}")
        self.configs += configs
        self._launches.append(launch._replace(overrides=overrides))

    def _skip_missing(self, config: Config) -> Config:
        """Leave out the optional implementations whose framework is missing, if any others stay."""
        kept = {}
        for name, impl in config.impl.items():
            if impl.skip_if_missing and (reason := explain_missing_framework(impl.target)):
                self._skipped[impl.target] = f"Skipping impl={name}: {reason}"
            else:
                kept[name] = impl
        return config.model_copy(update={"impl": kept}) if kept else config


def infer_results_folder(overrides: list[str], config_dir: Path | None) -> tuple[str, bool]:
    """Return the results folder of a command that may be invalid, and whether its preset sweeps.

    Config files can decide both, so this composes as many of the chosen files as it can.
    """
    typed_results = results_override(overrides)
    results, is_sweep = typed_results or DEFAULT_RESULTS, False
    if not (config_dir or "${" in results or "experiment" in map(override_key, overrides)):
        return results, is_sweep
    accepted = [_search_path(config_dir)] if config_dir and config_dir.is_dir() else []
    choices = [o for o in overrides if "." not in override_key(o) and override_key(o) != "results"]
    with suppress(*COMPOSE_ERRORS), initialize_hydra():
        for added in [choices, [], *([choice] for choice in choices)]:
            with suppress(*COMPOSE_ERRORS, BadInput):
                tried = [*accepted, *sweeps.sample_search(added)[0]]
                values = compose("config", tried, return_hydra_config=True)
                accepted, is_sweep = tried, values.hydra.mode == RunMode.MULTIRUN
                values.results = typed_results or values.results
                results = str(values.results)
                if added is choices:
                    break
    return results, is_sweep


def _search_path(config_dir: Path) -> str:
    return f"hydra.searchpath=[{quote_for_hydra(f'file://{config_dir.absolute()}')}]"


def _split_by_preset(overrides: list[str]) -> list[list[str]]:
    """Return the overrides once for each preset, since Hydra would ignore a preset's own sweep."""
    presets = [override for override in overrides if override_key(override) == "experiment"]
    others = [override for override in overrides if override not in presets]
    return [[*preset, *others] for preset in sweeps.expand_grid(presets)]


def _plan_launch(overrides: list[str], sweep: bool) -> Launch:
    """List the jobs of a single run, a grid or a search. A preset may itself ask for a sweep."""
    swept = sweeps.swept_overrides(overrides)
    fixed = [override for override in overrides if override not in swept]
    try:
        composed = compose("config", fixed, return_hydra_config=True)
    except HydraException:
        _compose(sweeps.sample_search(overrides)[0])  # which explains an unknown key better
        raise
    settings = composed.hydra
    if not sweep and settings.mode != RunMode.MULTIRUN:
        if swept:
            hint = "Add -m to sweep over them or, if the key takes a list, put them in [ ]."
            raise BadInput(f"{swept[0]} has several values. {hint}")
        job_keys = [str(key) for key in composed if key != "hydra"]
        return Launch(overrides, [overrides], composed=OmegaConf.masked_copy(composed, job_keys))
    if keys := [key for key in map(override_key, swept) if key.startswith(("hydra.", "hydra/"))]:
        raise BadInput(f"Can't sweep over Hydra's own settings. Give {keys[0]} one value.")
    preset = [f"{key}={values}" for key, values in (settings.sweeper.get("params") or {}).items()]
    search = settings.sweeper if "n_trials" in settings.sweeper else None
    jobs = (sweeps.sample_search if search else sweeps.expand_grid)([*preset, *overrides])
    return Launch(overrides, jobs, True, search, settings.runtime.choices["hydra/launcher"])


def _compose(overrides: list[str]) -> DictConfig:
    """Compose one job's config. For an unknown key, raise `BadInput` with a suggestion."""
    try:
        return compose("config", overrides)
    except HydraException as error:
        key = messages.unknown_key(error)
        others = [override for override in overrides if override_key(override) != key]
        if key is None or others == overrides:
            raise
        raise BadInput(messages.explain_unknown_key(key, _to_dict(_compose(others)))) from None


def _to_dict(config: DictConfig, results: str | None = None) -> dict[str, Any]:
    merged = OmegaConf.merge(config, {} if results is None else {"results": results})
    return cast(dict[str, Any], OmegaConf.to_container(merged, resolve=True, throw_on_missing=True))


def _call_task(
    task: Callable[[JobRequest], float],
    first_number: int,
    results: str | None,
    skipped_targets: set[str],
    config: DictConfig,
) -> float:
    """Turn what Hydra passes to a job into a `JobRequest`, and call the task with it."""
    hydra, values = HydraConfig.get(), _to_dict(config, results)
    values["impl"] = {
        name: impl
        for name, impl in values["impl"].items()
        if impl["_target_"] not in skipped_targets
    }
    number = first_number + OmegaConf.select(cast(DictConfig, hydra), "job.num", default=0)
    return task(JobRequest(number, job_defining_overrides(list(hydra.overrides.task)), values))
