"""Dividing a command into calls of Hydra, and listing the jobs of each."""

from collections.abc import Iterator
from typing import NamedTuple

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from lockstep.config import search, sweeps
from lockstep.config.composer import Composer
from lockstep.config.overrides import is_hydra_override, override_key
from lockstep.errors import BadInput


class Launch(NamedTuple):
    """One call of Hydra's `run` or `multirun`."""

    overrides: list[str]
    jobs: list[list[str]]  # the overrides of each job, or of a sample of a search's jobs
    settings: DictConfig  # the config's `hydra` section
    size: int = 1  # the number of jobs that will run
    is_sweep: bool = False
    is_search: bool = False

    @property
    def launcher(self) -> str:
        return self.settings.runtime.choices["hydra/launcher"] if self.is_sweep else "basic"


def plan_launches(composer: Composer, overrides: list[str], sweep: bool) -> Iterator[Launch]:
    """Yield a launch for each preset, since Hydra would ignore a swept preset's own sweep."""
    presets = [o for o in overrides if sweep and override_key(o) == "experiment"]
    others = [override for override in overrides if override not in presets]
    expanded = composer.expand_globs([*presets, *others])[: len(presets)] if presets else []
    for preset in sweeps.expand_grid(expanded):
        yield _plan_launch(composer, [*preset, *others], sweep)


def _plan_launch(composer: Composer, overrides: list[str], sweep: bool) -> Launch:
    """List the jobs of a single run, a grid or a search. A preset may itself ask for a sweep."""
    swept = sweeps.swept_overrides(overrides)
    settings = composer.compose_sweep(overrides).hydra
    if not sweep and settings.mode != RunMode.MULTIRUN:
        if swept:
            hint = "Add -m to sweep over them or, if the key takes a list, put them in [ ]."
            raise BadInput(f"{swept[0]} has several values. {hint}")
        return Launch(overrides, [overrides], settings)
    if keys := [override_key(override) for override in swept if is_hydra_override(override)]:
        raise BadInput(f"Can't sweep over Hydra's own settings. Give {keys[0]} one value.")

    params = OmegaConf.to_container(settings.sweeper.get("params") or DictConfig({}), resolve=True)
    assert isinstance(params, dict)
    preset = [f"{key!s}={values}" for key, values in params.items()]
    space = composer.expand_globs([*preset, *overrides])
    is_search = "n_trials" in settings.sweeper
    if is_search:
        jobs, size = search.sample_search(space), search.count_trials(settings.sweeper, space)
        space = search.include_range_ends(settings.sweeper, space)
    else:
        jobs = sweeps.expand_grid(space)
        size = len(jobs)
    # The sweeper reads the preset's values itself, unless they have been rewritten here.
    overrides = [o for index, o in enumerate(space) if index >= len(preset) or o != preset[index]]
    return Launch(overrides, jobs, settings, size, True, is_search)
