"""Turning Hydra's and pydantic's errors into one message about what the user typed."""

import re
from typing import Any

from hydra.errors import MissingConfigException, OverrideParseException
from pydantic import ValidationError

from lockstep.config.overrides import override_key
from lockstep.config.schema import Config, FileDataset, flatten
from lockstep.core.shell import install_command
from lockstep.core.text import suggest
from lockstep.errors import BadInput

PLUGIN_PACKAGES = {
    "hydra/launcher/joblib": "hydra-joblib-launcher",
    "hydra/launcher/submitit_local": "hydra-submitit-launcher",
    "hydra/launcher/submitit_slurm": "hydra-submitit-launcher",
    "hydra/sweeper/optuna": "hydra-optuna-sweeper",
}
# For these keys, pydantic would name only one of the forms that they take.
UNION_HINTS = {
    "figures": "give true, false or all",
    "train.class_weight": (
        "give balanced, or a list with a weight above 0 for each class, such as [1,3]"
    ),
}


def validate_config(values: dict[str, Any]) -> Config:
    """Return the values as a `Config`, or raise `BadInput` about the first one that is wrong."""
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise BadInput(_explain_validation_error(error, values)) from None


def unknown_key(error: Exception) -> str | None:
    """Return the key of an override that Hydra refused because the config has no such key."""
    match = re.match(r"Could not override '(.+?)'", str(error))
    return match[1] if match else None


def explain_unknown_key(key: str, values: dict[str, Any]) -> str:
    """Return a message that suggests which key of these values the user meant."""
    section, _, name = key.partition(".")
    condition = f" with optimizer={values[section]['name']}" if section == "optimizer" else ""
    if section == "tags" and name:
        hint = f"To add a tag, write +{key}=VALUE."
    elif section == "dataset" and name in FileDataset.model_fields.keys() - values[section].keys():
        hint = "It is for your own table: add dataset=file."
    elif name and isinstance(values.get(section), dict):
        hint = suggest(name, list(values[section]), prefix=f"{section}.")
    elif nested := [known for known in flatten(values) if known.endswith(f".{key}")]:
        hint = f"Did you mean {' or '.join(nested)}?"
    else:
        hint = suggest(key, list(flatten(values) if name else values))
    return f"There is no key {key}{condition}. {hint}"


def explain_empty_glob(override: str, group: str, options: list[str]) -> str:
    """Return a message about a `glob(...)` that matches none of the group's options."""
    if not options:
        return f"Can't use {override}: {group} is not a config group. List its values with commas."
    return f"{override} matches nothing. Choose from: {', '.join(options)}."


def explain_hydra_error(error: Exception) -> str:
    """Return a one-line message for an error from composing the config."""
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        if path := re.fullmatch(r"dataset/(.*[./].*)", error.missing_cfg_file):
            return f"To train on a file, write dataset=file dataset.path={path[1]}"
        if package := PLUGIN_PACKAGES.get(error.missing_cfg_file):
            return (
                f"{group}={choice} needs a plugin. To install it, run: {install_command(package)}"
            )
        return f"There is no {group}={choice}. {suggest(choice, list(error.options))}"
    if match := re.match(r"Cannot find primary config '(.*?)'", str(error)):
        return (
            f"There is no config file named {match[1]}. Check --config-name, and give the file's "
            "folder with --config-dir."
        )
    if isinstance(error, OverrideParseException):
        if override_key(error.override).startswith("tags.") and "=" in error.override:
            return (
                f"Can't read the tag {override_key(error.override)}. "
                "In its name, use only the letters a to z and A to Z, digits, _ and -."
            )
        return (
            f"Can't read the override {error.override}. Write key=value without spaces, or put "
            "it in quotes. For the commands and keys, see --help."
        )
    text = str(error) or str(error.__cause__)  # Hydra wraps some errors without a message
    return " ".join(text.partition("\n\n")[0].split("full_key:")[0].split())


def _explain_validation_error(error: ValidationError, values: dict[str, Any]) -> str:
    """Return one sentence about the first key that pydantic refused."""
    problems = error.errors()
    key, value = _locate(problems[0]["loc"], values)
    # A value that fits no member of a union fails once for each. The longest path got furthest.
    about_key = [problem for problem in problems if _locate(problem["loc"], values)[0] == key]
    problem = max(about_key, key=lambda problem: len(problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"There is no key {key}."
    if problem["type"] == "missing":
        return f"The key {f'{key}.' if key else ''}{problem['loc'][-1]} is missing."
    subject = "each entry" if isinstance(problem["loc"][-1], int) else "it"
    reason = re.sub(r"^\w+ should", f"{subject} should", problem["msg"])
    if problem["type"] == "list_type":
        reason = "it should be a list in brackets, with commas between its entries"
    reason = UNION_HINTS.get(key, reason)
    return f"Can't use {key}={'null' if value is None else value}: {reason}."


def _locate(path: tuple[int | str, ...], values: Any) -> tuple[str, Any]:
    """Return the dotted key and the value at a pydantic path, skipping union tags and indices."""
    keys = []
    for position, part in enumerate(path):
        is_tag = isinstance(values, dict) and position == 1 and part == values.get("name")
        if isinstance(values, dict) and part in values and not is_tag:
            keys.append(str(part))
            values = values[part]
    return ".".join(keys), values
