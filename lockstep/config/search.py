"""Checking and counting the jobs of an Optuna search before it starts."""

from decimal import Decimal
from math import prod

from omegaconf import DictConfig

from lockstep.config.hydra_internals import IntervalSweep, Override, RangeSweep, parse_override
from lockstep.config.schema import Config
from lockstep.config.sweeps import grid_values, parse_by_key
from lockstep.errors import BadInput


def sample_search(overrides: list[str]) -> list[list[str]]:
    """Return jobs to validate before a search, whose real jobs are not known in advance.

    They vary one key at a time, over every choice and both ends of every interval or range.
    """
    choices = [
        [f"{key}={value}" for value in _sample_values(override)]
        for key, override in parse_by_key(overrides).items()
    ]
    first_job = [values[0] for values in choices]
    other_jobs = [
        [*first_job[:index], value, *first_job[index + 1 :]]
        for index, values in enumerate(choices)
        for value in values[1:]
    ]
    return [first_job, *other_jobs]


def include_range_ends(sweeper: DictConfig, overrides: list[str]) -> list[str]:
    """Rewrite each range as a choice if the sampler is the grid, which alone would omit its end."""
    if not _uses_grid_sampler(sweeper):
        return overrides
    return [
        f"{parsed.get_key_element()}=choice({','.join(_grid_sampler_values(parsed))})"
        if (parsed := parse_override(override)).is_range_sweep() or parsed.is_interval_sweep()
        else override
        for override in overrides
    ]


def count_trials(sweeper: DictConfig, overrides: list[str]) -> int:
    """Return the number of jobs in a search. The grid sampler stops once it has tried them all."""
    if not _uses_grid_sampler(sweeper):
        return sweeper.n_trials
    sizes = (len(_grid_sampler_values(each)) for each in parse_by_key(overrides).values())
    return min(sweeper.n_trials, prod(sizes))


def search_overrides(sweeper: DictConfig, configs: list[Config]) -> list[str]:
    """Validate an Optuna search, and return overrides that seed it so that it can resume."""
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
    unseeded = "seed" in sweeper.sampler and sweeper.sampler.seed is None
    return [f"hydra.sweeper.sampler.seed={configs[0].seed}"] if unseeded else []


def _uses_grid_sampler(sweeper: DictConfig) -> bool:
    return str(sweeper.sampler.get("_target_")).endswith(".GridSampler")


def _sample_values(override: Override) -> list[str]:
    """Return an override's choices, or the ends of its interval or range."""
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        return [str(sweep.start), str(sweep.end)]
    if isinstance(sweep, RangeSweep) and not sweep.shuffle:  # a shuffled range is a choice
        return _range_values(override, sweep, only_ends=True)
    return grid_values(override)


def _grid_sampler_values(override: Override) -> list[str]:
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        if not (isinstance(sweep.start, int) and isinstance(sweep.end, int)):
            raise BadInput(
                f"The grid sampler can't list the values of {override.input_line}. "
                "Give a range, or list them with commas."
            )
        sweep = RangeSweep(start=sweep.start, stop=sweep.end, step=1)
    if isinstance(sweep, RangeSweep) and not sweep.shuffle:
        return _range_values(override, sweep, only_ends=False)
    return grid_values(override)


def _range_values(override: Override, sweep: RangeSweep, only_ends: bool) -> list[str]:
    """Return the values that Optuna takes from a range, with its end if a step lands on that."""
    numbers = (sweep.start, sweep.stop, sweep.step)
    start, stop, step = (Decimal(str(number)) for number in numbers)
    if step <= 0 or stop < start:
        raise BadInput(
            f"A search can't use {override.input_line}. Put the lower end first, "
            "and give a step above 0."
        )
    steps = int((stop - start) / step)
    kind = int if all(isinstance(number, int) for number in numbers) else float
    indices = sorted({0, steps}) if only_ends else range(steps + 1)
    return [str(kind(start + index * step)) for index in indices]
