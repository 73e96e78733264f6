"""The results folder that a command line names, read without importing Hydra."""

import re

DEFAULT_RESULTS = "results"
OVERRIDE = re.compile(r"""[+~]*results(?:=(['"]?)(.*)\1)?""", re.DOTALL)


def results_override(overrides: list[str]) -> str | None:
    """Return the last value given to `results`, without its quotes, or None if there is none."""
    folders = [found[2] or "" for each in overrides if (found := OVERRIDE.fullmatch(each))]
    return folders[-1] if folders else None
