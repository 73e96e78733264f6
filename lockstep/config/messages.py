"""Hydra's and pydantic's complaints, put as one message about what the user typed."""

import re
from typing import Any

from hydra.errors import MissingConfigException, OverrideParseException
from pydantic import ValidationError

from lockstep.config.schema import Config, FileDataset, flatten
from lockstep.core.text import suggest
from lockstep.errors import BadInput

EXTRAS = {  # that bring Hydra's plugins
    "hydra/launcher/joblib": "joblib",
    "hydra/launcher/submitit_local": "slurm",
    "hydra/launcher/submitit_slurm": "slurm",
    "hydra/sweeper/optuna": "optuna",
}


def validate_config(values: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise BadInput(_explain_validation(error, values)) from None


def refused_key(error: Exception) -> str | None:
    """The key of an override that Hydra refused because the config has no such key."""
    found = re.match(r"Could not override '(.+?)'", str(error))
    return found[1] if found else None


def explain_unknown_key(key: str, values: dict[str, Any]) -> str:
    section, _, rest = key.partition(".")
    where = f" with optimizer={values[section]['name']}" if section == "optimizer" else ""
    if section == "dataset" and rest in FileDataset.model_fields.keys() - values[section].keys():
        hint = "It is for your own table: add dataset=file."
    elif rest and isinstance(values.get(section), dict):
        hint = suggest(rest, list(values[section]), prefix=f"{section}.")
    elif nested := [known for known in flatten(values) if known.endswith(f".{key}")]:
        hint = f"Did you mean {' or '.join(nested)}?"
    else:
        hint = suggest(key, list(flatten(values) if rest else values))
    return f"There is no key {key}{where}. {hint}"


def explain_hydra(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        if extra := EXTRAS.get(error.missing_cfg_file):
            return f'{group}={choice} needs an extra. In the checkout: pip install ".[{extra}]"'
        return f"There is no {group}={choice}. {suggest(choice, list(error.options))}"
    if isinstance(error, OverrideParseException):
        return (
            f"Can't read the override {error.override}. Write key=value with no spaces, or "
            "quote the whole of it. For the commands and keys, see --help."
        )
    if found := re.match(r"Ambiguous value for argument '(.+)'", str(error)):
        return f"{found[1]} has several values. Add -m to sweep over them, or [ ] to make a list."
    return " ".join(str(error).partition("\n\n")[0].split("full_key:")[0].split())


def _explain_validation(error: ValidationError, values: dict[str, Any]) -> str:
    problems = error.errors()
    key, value = _locate(problems[0]["loc"], values)
    # A value that fits no member of a union has a problem for each. The longest path got furthest.
    about_key = [problem for problem in problems if _locate(problem["loc"], values)[0] == key]
    problem = max(about_key, key=lambda problem: len(problem["loc"]))
    match problem["type"]:
        case "value_error":
            message = str(problem["ctx"]["error"])
            return message if message.endswith((".", "?")) else f"{message}."
        case "extra_forbidden":
            return f"There is no key {key}."
        case "missing":
            return f"The key {f'{key}.' if key else ''}{problem['loc'][-1]} is missing."
    subject = "each entry" if isinstance(problem["loc"][-1], int) else "it"
    reason = re.sub(r"^\w+ should", f"{subject} should", problem["msg"])
    return f"Can't use {key}={'null' if value is None else value}: {reason}."


def _locate(path: tuple[int | str, ...], values: Any) -> tuple[str, Any]:
    """The dotted key and the value that a path leads to. Pydantic's paths also hold the names
    of union members and positions in lists, which are passed over."""
    keys = []
    for position, part in enumerate(path):
        is_tag = isinstance(values, dict) and position == 1 and part == values.get("name")
        if isinstance(values, dict) and part in values and not is_tag:
            keys.append(str(part))
            values = values[part]
    return ".".join(keys), values
