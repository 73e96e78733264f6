"""Validating every job of a command, then handing the jobs to Hydra's launcher."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hydra.types import RunMode
from yaml import safe_dump_all

from lockstep.config import messages, search
from lockstep.config.composer import COMPOSE_ERRORS, Composer
from lockstep.config.files import ConfigFiles
from lockstep.config.frameworks import explain_missing_framework
from lockstep.config.hydra_internals import hydra_application, set_current_job
from lockstep.config.job_request import JobRequest, TaskFunction
from lockstep.config.overrides import (
    DEFAULT_RESULTS,
    job_defining_overrides,
    override_key,
    results_override,
)
from lockstep.config.planning import Launch, plan_launches
from lockstep.config.quoting import quote_for_hydra
from lockstep.config.schema import Config
from lockstep.core.metrics import Metric
from lockstep.core.source_hash import source_sha256
from lockstep.errors import BadInput, warn

JOBLIB_INITIALIZER = "lockstep.training.workers.parent_watchdog.exit_with_parent"
HYDRA_DEFAULT_FOLDERS = {
    "run": "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}",
    "sweep": "multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}",
}


class Command:
    """The jobs that a command line asks for. Raises `BadInput` if any of them is invalid."""

    def __init__(
        self,
        overrides: list[str],
        sweep: bool = False,
        config_dir: Path | None = None,
        config_name: str | None = None,
        config_path: str | None = None,
    ) -> None:
        files = ConfigFiles(config_dir, config_name, config_path)
        self._composer = composer = Composer(files, results_override(overrides))
        self.configs: list[Config] = []
        self._launches: list[Launch] = []
        self._skipped: dict[str, str] = {}  # a warning for each trainer class that is left out
        with composer.session():
            for launch in plan_launches(composer, composer.prepare(overrides, sweep), sweep):
                self._add(launch)
        if len({config.compare for config in self.configs}) > 1:
            raise BadInput(
                "A sweep has one compare.metric and one compare.margin. To see another, run the "
                "sweep again with that value. Finished jobs are not trained again."
            )
        launches = self._launches
        self.results = Path(self.configs[0].results).expanduser().absolute()
        self.jobs = sum(launch.size for launch in launches)
        self.is_sweep = any(launch.is_sweep for launch in launches)
        self.is_search = any(launch.is_search for launch in launches)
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
        first_number, results = 0, self.configs[0].results
        for index, launch in enumerate(self._launches):
            overrides = [*_folder_overrides(launch, folder / str(index)), *launch.overrides]
            function = TaskFunction(task, first_number, results, frozenset(self._skipped))
            if launch.is_search:
                import optuna

                direction = "maximize" if metric.higher_is_better else "minimize"
                overrides.append(f"hydra.sweeper.direction={direction}")
            with hydra_application(self._composer.loader) as application:
                if launch.is_search:
                    optuna.logging.set_verbosity(optuna.logging.WARNING)
                start = application.multirun if launch.is_sweep else application.run
                start(self._composer.primary, function, overrides)
            first_number += launch.size

    def _add(self, launch: Launch) -> None:
        """Validate the launch's jobs, and add the overrides that its sweeper and launcher need."""
        configs = []
        for number, job in enumerate(launch.jobs):
            values = self._composer.job_values(job, number if launch.is_sweep else None)
            configs.append(self._skip_missing(messages.validate_config(values)))
        overrides = [*launch.overrides, *(["hydra.mode=MULTIRUN"] if launch.is_sweep else [])]
        if launch.is_search:
            overrides += search.search_overrides(launch.settings.sweeper, configs)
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


def infer_results_folder(overrides: list[str], files: ConfigFiles | None) -> tuple[str, bool]:
    """Return the results folder of a command that may be invalid, and whether its preset sweeps.

    Config files can decide both, so this composes as many of the chosen files as it can.
    """
    files, typed_results = files or ConfigFiles(), results_override(overrides)
    results, is_sweep = typed_results or DEFAULT_RESULTS, False
    if not (any(files) or "${" in results or "experiment" in map(override_key, overrides)):
        return results, is_sweep
    if files.config_dir and not files.config_dir.is_dir():
        files = files._replace(config_dir=None)
    accepted: list[str] = []
    choices = [override for override in overrides if "." not in override_key(override)]
    with suppress(BadInput), (composer := Composer(files, typed_results or None)).session():
        for added in [choices, [], *([choice] for choice in choices)]:
            with suppress(*COMPOSE_ERRORS, BadInput):
                prepared = composer.expand_globs(composer.prepare(added, sweep=True))
                tried = [*accepted, *search.sample_search(prepared)[0]]
                config = composer.compose_job(tried)
                accepted, is_sweep = tried, config.hydra.mode == RunMode.MULTIRUN
                set_current_job(config)
                results = str(config.results or results)
                if added is choices:
                    break
    return results, is_sweep


def _folder_overrides(launch: Launch, folder: Path) -> list[str]:
    """Return overrides that make this folder Hydra's, unless the user has chosen another."""
    return [
        f"hydra.{section}.dir={quote_for_hydra(str(folder))}"
        for section, default in HYDRA_DEFAULT_FOLDERS.items()
        if dict(launch.settings[section].items_ex(resolve=False))["dir"] == default
    ]
