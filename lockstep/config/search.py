"""Optuna's sweeper, whose jobs are not known in advance."""

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from omegaconf import DictConfig

from lockstep.config.schema import Config
from lockstep.errors import BadInput


def is_search(sweeper: DictConfig) -> bool:
    return "n_trials" in sweeper


def corners(overrides: list[str]) -> list[list[str]]:
    """Jobs to check ahead of a search: every choice, and both ends of every interval or range,
    with the other keys at their first."""
    parsed = OverridesParser.create().parse_overrides(overrides)
    choices = list({each.get_key_element(): _choices(each) for each in parsed}.values())
    first = [each[0] for each in choices]
    others = [
        [*first[:position], choice, *first[position + 1 :]]
        for position, each in enumerate(choices)
        for choice in each[1:]
    ]
    return [first, *others]


def _choices(override: Override) -> list[str]:
    key, value = override.get_key_element(), override.value()
    if isinstance(value, IntervalSweep):
        return [f"{key}={value.start}", f"{key}={value.end}"]
    if not override.is_sweep_override():
        return [str(override.input_line)]
    values = [f"{key}={each}" for each in override.sweep_string_iterator()]
    if not values:
        raise BadInput(f"The sweep has no jobs: the range of {key} is empty.")
    return [values[0], values[-1]] if override.is_range_sweep() else values


def search_settings(sweeper: DictConfig, configs: list[Config]) -> list[str]:
    """Overrides for the sweeper: the same jobs each time, so that a search resumes as any sweep
    does."""
    import optuna

    if not all(config.split.validation for config in configs):
        raise BadInput("A search goes by the validation score, but split.validation is 0.")
    goals = {(each.name, each.target, each.task) for each in (c.dataset for c in configs)}
    if len(goals) > 1 or len({config.compare.metric for config in configs}) > 1:
        raise BadInput("A search needs one data set, target and compare.metric for all its jobs.")
    if sweeper.storage:
        raise BadInput(
            "hydra.sweeper.storage doesn't work beside MLflow's SQLAlchemy. Leave it out: to go "
            "on with a search, run the same command again, with more hydra.sweeper.n_trials."
        )
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    unseeded = "seed" in sweeper.sampler and sweeper.sampler.seed is None
    return [f"hydra.sweeper.sampler.seed={configs[0].seed}"] if unseeded else []
