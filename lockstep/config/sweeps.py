"""Listing the jobs of a grid before it starts."""

from itertools import product

from lockstep.config.hydra_internals import Override, parse_override
from lockstep.errors import BadInput


def swept_overrides(overrides: list[str]) -> list[str]:
    """Return the overrides that give their key several values."""
    return [override for override in overrides if parse_override(override).is_sweep_override()]


def expand_grid(overrides: list[str]) -> list[list[str]]:
    """Return the overrides of each job, in the order of Hydra's basic sweeper."""
    choices = [
        [f"{key}={value}" for value in grid_values(override)]
        for key, override in parse_by_key(overrides).items()
    ]
    return [list(job) for job in product(*choices)]


def parse_by_key(overrides: list[str]) -> dict[str, Override]:
    """Return the parsed override of each key. If a key is repeated, the last one counts."""
    return {parsed.get_key_element(): parsed for parsed in map(parse_override, overrides)}


def grid_values(override: Override) -> list[str]:
    """Return the values that Hydra's basic sweeper takes from an override."""
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if override.is_interval_sweep():
        raise BadInput(f"{override.input_line} needs a search: add hydra/sweeper=optuna.")
    if not (values := list(override.sweep_string_iterator())):
        raise BadInput(f"The sweep has no jobs: the range of {override.key_or_group} is empty.")
    return values
