"""Layer specs as plain values: the entries of `model.layers`, and the layers of a stored model."""

import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from lockstep.core.text import suggest
from lockstep.errors import BadInput
from lockstep_spec.layers import LAYER_TYPES, Activation, LayerSpec, Residual
from scratch_impl.activations import ACTIVATIONS

EXAMPLE = "[{type: dense, units: 64}, relu]"


def read_layers(entries: Any, key: str) -> tuple[LayerSpec, ...]:
    """Return the specs of a list of layers, or raise `BadInput` about the entry that is wrong.

    An entry is a mapping with a `type` and its settings, or only the name of a type or activation.
    """
    if isinstance(entries, str) or not isinstance(entries, Sequence):
        raise BadInput(f"{key} should be a list of layers, such as {EXAMPLE}, but is {entries}.")
    return tuple(_read_layer(entry, f"{key}[{index}]") for index, entry in enumerate(entries))


def _read_layer(entry: Any, key: str) -> LayerSpec:
    settings = dict(entry) if isinstance(entry, dict) else {"type": entry}
    name = settings.pop("type", None)
    if not isinstance(name, str):
        raise BadInput(f"{key} should name a layer's type, as in {EXAMPLE}, but is {entry}.")
    if name in ACTIVATIONS:
        name, settings = Activation.type, {"function": name} | settings
    if name not in LAYER_TYPES:
        hint = suggest(name, [*LAYER_TYPES, *ACTIVATIONS])
        if name == "softmax":
            hint = "Leave it out: the output layer is added for you, and the loss has the softmax."
        raise BadInput(f"Can't use {key}: there is no layer {name}. {hint}")

    spec_type, problem = LAYER_TYPES[name], f"Can't use {key} ({name}):"
    known = [field.name for field in fields(spec_type)]
    for setting in settings:
        if setting not in known:
            hint = suggest(str(setting), known) if known else "It takes none."
            raise BadInput(f"{problem} it has no setting {setting}. {hint}")
    if spec_type is Residual:
        branches = {part: read_layers(settings.get(part, []), f"{key}.{part}") for part in known}
        if not branches["body"]:
            raise BadInput(f"{problem} it needs a body with at least one layer.")
        return Residual(**branches)
    try:  # as JSON, so that a list can stand for a tuple although the types are strict
        spec = TypeAdapter(spec_type).validate_json(json.dumps(settings), strict=True)
    except ValidationError as error:
        raise BadInput(f"{problem} {_explain(error)}.") from None
    if isinstance(spec, Activation) and spec.function not in ACTIVATIONS:
        hint = suggest(spec.function, list(ACTIVATIONS))
        raise BadInput(f"{problem} there is no activation {spec.function}. {hint}")
    return spec


def _explain(error: ValidationError) -> str:
    """Return what is wrong with the first setting that pydantic refused."""
    problems = error.errors()
    if not problems[0]["loc"]:  # the spec's own check
        return str(problems[0]["ctx"]["error"])
    setting = problems[0]["loc"][0]
    if problems[0]["type"] == "missing":
        return f"it needs the setting {setting}"
    forms = [p["msg"].removeprefix("Input should be ") for p in problems if p["loc"][0] == setting]
    return f"{setting} should be {' or '.join(forms)}, but is {problems[0]['input']}"
