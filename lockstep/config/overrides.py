"""Reading `key=value` as it was typed."""

from lockstep.config.schema import FOR_BASELINES, OUTSIDE_THE_JOB


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def by_key(overrides: list[str]) -> dict[str, str]:
    return {key_of(override): override.partition("=")[2] for override in overrides}


def defining(overrides: list[str]) -> list[str]:
    """Those that tell a job from others, a class named under `impl.` among them."""
    return [
        each
        for each in overrides
        if _section(each) not in OUTSIDE_THE_JOB or key_of(each).startswith("impl.")
    ]


def for_baselines(overrides: list[str]) -> list[str]:
    return [each for each in overrides if _section(each) in (*FOR_BASELINES, "experiment")]


def _section(override: str) -> str:
    return key_of(override).partition(".")[0]
