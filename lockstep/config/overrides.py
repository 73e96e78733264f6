"""Reading `key=value` as it was typed."""

from lockstep.config.schema import BASELINE_KEYS, NON_JOB_KEYS


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def overrides_by_key(overrides: list[str]) -> dict[str, str]:
    return {override_key(override): override.partition("=")[2] for override in overrides}


def job_defining_overrides(overrides: list[str]) -> list[str]:
    """Those that tell a job from others, a class named under `impl.` among them."""
    return [
        each
        for each in overrides
        if _section(each) not in NON_JOB_KEYS or override_key(each).startswith("impl.")
    ]


def baseline_overrides(overrides: list[str]) -> list[str]:
    return [each for each in overrides if _section(each) in (*BASELINE_KEYS, "experiment")]


def _section(override: str) -> str:
    return override_key(override).partition(".")[0]
