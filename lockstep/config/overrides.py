"""Reading `key=value` overrides as they were typed, without importing Hydra or pydantic."""

import os
from pathlib import Path

DEFAULT_RESULTS = "results"
# These keys say who trains and what happens to the results. Every other key defines the job.
LABEL_KEYS = ("name", "tags", "mlflow_experiment")
OUTPUT_KEYS = ("compare", "importance", "figures", "rerun", "results")
NON_JOB_KEYS = ("impl", "device", "baselines", *LABEL_KEYS, *OUTPUT_KEYS)
BASELINE_KEYS = ("dataset", "split", "preprocess", "seed", "seeds", "threads")


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def is_hydra_override(override: str) -> bool:
    return override_key(override).startswith(("hydra.", "hydra/"))


def overrides_by_key(overrides: list[str]) -> dict[str, str]:
    return {override_key(override): override.partition("=")[2] for override in overrides}


def results_override(overrides: list[str]) -> str | None:
    """Return the last value given to `results`, without its quotes, or None if there is none."""
    folder = overrides_by_key(overrides).get("results")
    return folder and unquote(folder)


def job_defining_overrides(overrides: list[str]) -> list[str]:
    """Return the overrides that distinguish a job, including those under `impl.`."""
    return [
        override
        for override in overrides
        if _section(override) not in NON_JOB_KEYS or override_key(override).startswith("impl.")
        if not is_hydra_override(override)
    ]


def baseline_overrides(overrides: list[str]) -> list[str]:
    """Return the overrides that affect scikit-learn's baselines."""
    sections = (*BASELINE_KEYS, "experiment")
    return [override for override in overrides if _section(override) in sections]


def absolute_path(text: str, start: Path | None = None) -> Path:
    """Expand ~ and make the path absolute, from `start` or else from the working directory."""
    # `Path.expanduser` would fail on a file named ~a.csv.
    return Path(start or "", os.path.expanduser(text)).absolute()  # noqa: PTH111


def unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] in "'\"" and text[-1] == text[0] else text


def _section(override: str) -> str:
    return override_key(override).partition(".")[0]
