"""Listing the jobs of a sweep before it starts. Only this module uses Hydra's override parser."""

from itertools import product

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from omegaconf import DictConfig

from lockstep.config.schema import Config
from lockstep.errors import BadInput


def swept_overrides(overrides: list[str]) -> list[str]:
    """Return the overrides that give their key several values."""
    return [str(parsed.input_line) for parsed in _parse(overrides) if parsed.is_sweep_override()]


def expand_grid(overrides: list[str]) -> list[list[str]]:
    """Return the overrides of each job, in the order of Hydra's basic sweeper."""
    return [list(job) for job in product(*_choices_by_key(overrides, search=False))]


def sample_search(overrides: list[str]) -> list[list[str]]:
    """Return jobs to validate before a search, whose real jobs are not known in advance.

    They vary one key at a time, over every choice and both ends of every interval or range.
    """
    choices = _choices_by_key(overrides, search=True)
    first_job = [values[0] for values in choices]
    other_jobs = [
        [*first_job[:index], value, *first_job[index + 1 :]]
        for index, values in enumerate(choices)
        for value in values[1:]
    ]
    return [first_job, *other_jobs]


def search_overrides(sweeper: DictConfig, configs: list[Config]) -> list[str]:
    """Validate an Optuna search, and return overrides that seed it so that it can resume."""
    import optuna

    if not all(config.split.validation for config in configs):
        raise BadInput("A search needs validation scores, but split.validation is 0. Raise it.")
    goals = {(c.dataset.name, c.dataset.target, c.dataset.task, c.compare.metric) for c in configs}
    if len(goals) > 1:
        raise BadInput("A search needs one data set, target and compare.metric for all its jobs.")
    if sweeper.storage:
        raise BadInput(
            "hydra.sweeper.storage doesn't work with MLflow's version of SQLAlchemy. Leave it out. "
            "To continue a search, run the same command with a larger hydra.sweeper.n_trials."
        )
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    unseeded = "seed" in sweeper.sampler and sweeper.sampler.seed is None
    return [f"hydra.sweeper.sampler.seed={configs[0].seed}"] if unseeded else []


def _parse(overrides: list[str]) -> list[Override]:
    return OverridesParser.create().parse_overrides(overrides)


def _choices_by_key(overrides: list[str], search: bool) -> list[list[str]]:
    """Return the `key=value` choices of each key. If a key is repeated, the last one counts."""
    choices = {parsed.get_key_element(): _choices(parsed, search) for parsed in _parse(overrides)}
    return [[f"{key}={value}" for value in values] for key, values in choices.items()]


def _choices(override: Override, search: bool) -> list[str]:
    """Return an override's values, or in a search only the ends of a range or an interval."""
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if isinstance(interval := override.value(), IntervalSweep):
        if not search:
            raise BadInput(f"{override.input_line} needs a search: add hydra/sweeper=optuna.")
        return [str(interval.start), str(interval.end)]
    values = list(override.sweep_string_iterator())
    if not values:
        raise BadInput(f"The sweep has no jobs: the range of {override.key_or_group} is empty.")
    return [values[0], values[-1]] if search and override.is_range_sweep() else values
