"""Every use of the private parts of Hydra and OmegaConf.

`@hydra.main` can't be used: it turns every error into a traceback and status 1, and its argument
parser fails on Python 3.14. So Lockstep builds the application object that the decorator would,
and gives it a config loader that is many times faster on a sweep.
"""

import copy
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal import utils
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import IConfigRepository
from hydra._internal.hydra import Hydra
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override, RangeSweep
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import DictConfig, Node, open_dict
from omegaconf.basecontainer import BaseContainer

from lockstep.config.files import ConfigFiles
from lockstep.config.logging_state import restore_logging

__all__ = ["Glob", "Hydra", "IntervalSweep", "Override", "RangeSweep"]  # for the other modules

# Hydra reads or writes these keys while it composes, so they can't be set afterwards.
COMPOSING_KEYS = ("hydra.searchpath", "hydra.job", "hydra.runtime", "hydra.overrides")
APPLICATION_STATE = (GlobalHydra, HydraConfig, JobRuntime, version.VersionBase)
HYDRA_RESOLVERS = ("hydra", "now", "python_version")


@lru_cache(maxsize=4096)
def parse_override(override: str) -> Override:
    """Return the override as Hydra's grammar reads it. Callers must not change the result."""
    return OverridesParser.create().parse_overrides([override])[0]


class CachingLoader(ConfigLoaderImpl):
    """Composes once for each choice of config groups, and sets plain values on copies of that.

    `results` replaces that key's value in every config, without going through Hydra's grammar.
    """

    def __init__(self, files: ConfigFiles, results: str | None = None) -> None:
        places = files.search_path()
        search_path = utils.create_config_search_path(places.pop("main"))
        for provider, place in places.items():
            search_path.prepend(provider, place, anchor=SearchPathQuery(provider="schema"))
        super().__init__(search_path)
        self._results, self._cwd = results, str(Path.cwd())
        self._resolver_cache: dict[str, Any] = defaultdict(dict)  # one ${now:...} for the command
        self._composed: dict[tuple[str | None, ...], DictConfig] = {}
        self._repositories: dict[tuple[str | None, ...], IConfigRepository] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the composed configs, since a launcher sends the loader along with each job."""
        return vars(self) | {"_composed": {}, "_repositories": {}}

    def _load_configuration_impl(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        parsed = [parse_override(override) for override in overrides]
        if validate_sweep_overrides:
            self.validate_sweep_overrides_legal(parsed, run_mode, from_shell)
        repository = self._repository(config_name, overrides)
        choices, values = [], []
        for line, override in zip(overrides, parsed, strict=True):
            if override.is_sweep_override():
                continue
            key = override.key_or_group
            is_choice = not isinstance(override.value(), dict) and repository.group_exists(key)
            if is_choice or key == "hydra" or key.startswith(COMPOSING_KEYS):
                choices.append(line)
            else:
                values.append(override)

        config = _copy_node(self._compose(config_name, choices, run_mode), None)
        config._metadata.resolver_cache = self._resolver_cache
        for override in values:
            try:
                self._apply_overrides_to_config([override], config)
            except ConfigCompositionException:
                # The config of a whole sweep lacks the keys that only its swept groups bring.
                if run_mode == RunMode.RUN or override.is_hydra_override():
                    raise
        if self._results is not None:
            with open_dict(config):
                config.results = self._results
        _record_overrides(config.hydra, parsed)
        return config

    def _repository(self, config_name: str | None, overrides: list[str]) -> IConfigRepository:
        """Return the config files, including those that `hydra.searchpath` adds."""
        paths = [override for override in overrides if override.startswith("hydra.searchpath=")]
        if (key := (config_name, *paths)) not in self._repositories:
            _, repository = self._parse_overrides_and_create_caching_repo(config_name, paths)
            self._repositories[key] = repository
        return self._repositories[key]

    def _compose(self, config_name: str | None, choices: list[str], mode: RunMode) -> DictConfig:
        """Return the config that Hydra composes for these choices. It must not be changed."""
        if (key := (config_name, *choices)) not in self._composed:
            try:
                config = super()._load_configuration_impl(config_name, choices, RunMode.RUN)
            except ConfigCompositionException:
                if mode == RunMode.RUN:
                    raise
                # A sweep's own config may lack a mandatory group, which its jobs then choose.
                return super()._load_configuration_impl(config_name, choices, mode)
            config.hydra.runtime.cwd = self._cwd  # a launcher's process may be somewhere else
            self._composed[key] = config
        return self._composed[key]


def _record_overrides(hydra: DictConfig, overrides: list[Override]) -> None:
    """Fill in the keys in which Hydra tells a job about its overrides."""
    task = [override for override in overrides if not override.is_hydra_override()]
    hydra.overrides.task = [override.input_line for override in task]
    hydra.overrides.hydra = [each.input_line for each in overrides if each.is_hydra_override()]
    style = hydra.job.config.override_dirname
    hydra.job.override_dirname = get_overrides_dirname(
        task, list(style.exclude_keys), style.item_sep, style.kv_sep
    )


class QuickConfig(DictConfig):
    """A config that is quick to copy, since Hydra copies each job's config four times."""

    def __deepcopy__(self, memo: dict[int, Any]) -> DictConfig:
        return _copy_node(self, self._parent)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Pickle as a plain config, so that what a callback saves loads without Lockstep."""
        return DictConfig, (None,), self.__getstate__()


def _copy_node(node: Any, parent: Node | None) -> Any:
    """Copy a config's tree. The copy shares only values, types and the cache of resolvers."""
    state = vars(node).copy()
    metadata = object.__new__(type(state["_metadata"]))
    vars(metadata).update(vars(state["_metadata"]), flags=state["_metadata"].flags.copy())
    state.update(_metadata=metadata, _parent=parent, _flags_cache=None)
    duplicate = object.__new__(QuickConfig if type(node) is DictConfig else type(node))
    if (content := state.get("_content")) is not None:
        if isinstance(content, dict):
            state["_content"] = {key: _copy_node(item, duplicate) for key, item in content.items()}
        elif isinstance(content, list):
            state["_content"] = [_copy_node(item, duplicate) for item in content]
        elif isinstance(content, Node):  # the value of a key whose type is a union
            state["_content"] = _copy_node(content, duplicate)
    vars(duplicate).update(state)
    return duplicate


@contextmanager
def hydra_application(loader: CachingLoader) -> Iterator[Hydra]:
    """Yield Hydra's application object, and set the caller's own use of Hydra aside meanwhile."""
    Plugins.instance()  # finding the plugins registers their configs, only once in a process
    instances, resolvers = Singleton._instances, BaseContainer._resolvers
    store = ConfigStore.instance()
    stored = store.repo
    Singleton._instances = {k: v for k, v in instances.items() if k not in APPLICATION_STATE}
    BaseContainer._resolvers = copy.copy(resolvers)
    try:
        # A schema that the caller has stored as "config" would be applied to Lockstep's config.
        store.repo = {name: stored[name] for name in ("hydra", "_dummy_empty_config_.yaml")}
        version.setbase("1.3")
        application = Hydra("lockstep", loader)
        GlobalHydra.instance().initialize(application)
        with restore_logging():
            yield application
    finally:
        for name in BaseContainer._resolvers.keys() - {*resolvers, *HYDRA_RESOLVERS}:
            resolvers[name] = BaseContainer._resolvers[name]  # from a module imported meanwhile
        Singleton._instances, BaseContainer._resolvers = instances, resolvers
        store.repo = stored


def set_current_job(config: DictConfig) -> None:
    """Make `${hydra:...}` refer to this config, as it does while the job runs."""
    HydraConfig.instance().set_config(config)


@contextmanager
def completion_arguments(overrides: list[str], sweep: bool) -> Iterator[None]:
    """Give Hydra's tab completion these arguments, in place of what its own parser would read."""
    original = utils.get_args
    utils.get_args = lambda args=None: Namespace(overrides=overrides, multirun=sweep)
    try:
        yield
    finally:
        utils.get_args = original
