"""Reading a file's NETWORK dict. An autograder has only NumPy, so this can't use pydantic."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from lockstep.check.handwritten.config import LayerConfig, ReferenceConfig
from lockstep.check.handwritten.formulas import CANONICAL_OUTPUTS
from lockstep.check.process.user_file import UserFile
from lockstep.core.limits import MAX_PARAMETERS, check_limit
from lockstep.core.text import suggest
from lockstep.errors import BadInput
from scratch_impl.activations import ACTIVATIONS

FUNCTIONS = ("predict", "gradients", "train")


class Declaration(NamedTuple):
    config: ReferenceConfig
    rows: int | None  # the batch size, if the code accepts only one
    functions: list[str]  # those of FUNCTIONS that the file defines


class Rule(NamedTuple):
    """What a key accepts. Its value is converted first, and then tested."""

    expected: str
    convert: Callable[[Any], Any]
    accepts: Callable[[Any], bool] = lambda value: True


def read_declaration(file: UserFile) -> Declaration:
    """Validate the NETWORK of a loaded file, and return what it declares."""
    with file.running("Reading NETWORK"):
        required = ("sizes", "loss", "optimizer")
        network = _read("NETWORK", file.module.NETWORK, NETWORK_RULES, required)
        optimizer = _read('NETWORK["optimizer"]', network["optimizer"], OPTIMIZER_RULES, ["name"])
    functions = [name for name in FUNCTIONS if callable(getattr(file.module, name, None))]
    if "train" not in functions:
        raise BadInput("It has NETWORK, but no function train(weights, batches).")
    return Declaration(_to_config(network, optimizer), network.get("rows"), functions)


def _to_config(network: dict[str, Any], optimizer: dict[str, Any]) -> ReferenceConfig:
    sizes, loss, name = network["sizes"], network["loss"], optimizer["name"]
    parameters = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    check_limit(MAX_PARAMETERS, parameters, "The network", "parameters", "Lower its sizes.")
    activations = _activations(network)
    if loss == "crossentropy" and sizes[-1] == 1:
        raise BadInput('With one output, the loss should be "binary_crossentropy".')
    if name == "sgd" and optimizer.get("momentum"):
        name = "momentum"
    decay = optimizer.get("weight_decay", 0.01 if name == "adamw" else 0.0)
    decay_fields = ("decay", "decay_bias") if name == "adamw" else ("l2", "l2_bias")
    decays: dict[str, Any] = dict.fromkeys(decay_fields, decay)
    layers = tuple(
        LayerConfig(inputs, outputs, activation, has_bias=bool(network.get("bias", True)), **decays)
        for (inputs, outputs), activation in zip(pairwise(sizes), activations, strict=True)
    )
    return ReferenceConfig(
        layers,
        loss,
        optimizer="adam" if name == "adamw" else name,
        lr=optimizer.get("lr", 0.01 if name == "rmsprop" else 0.001),
        penalty_after_clipping=bool(decay) and name != "adamw",
        predicts_logits=network.get("output") == "linear" and loss in CANONICAL_OUTPUTS,
        **{key: optimizer[key] for key in optimizer.keys() - {"name", "lr", "weight_decay"}},
    )


def _activations(network: dict[str, Any]) -> list[str]:
    """Return the activation of each layer. A cross-entropy's own is counted as the last layer's."""
    count, hidden = len(network["sizes"]) - 2, network.get("activation", "linear")
    if count and "activation" not in network:
        raise BadInput('NETWORK has hidden layers, but no "activation".')
    hidden = [hidden] * count if isinstance(hidden, str) else hidden
    if len(hidden) != count:
        raise BadInput(
            f'NETWORK["activation"]: expected {count}, one for each hidden layer, but got '
            f"{len(hidden)}."
        )
    output = network.get("output", "linear")
    if output == "linear":
        output = CANONICAL_OUTPUTS.get(network["loss"], "linear")
    known = [*ACTIVATIONS, "softmax"]
    for name in [*hidden, output]:
        if name not in known:
            raise BadInput(f"NETWORK names the activation {name}. {suggest(name, known)}")
    return [*hidden, output]


def _read(name: str, given: Any, rules: dict[str, Rule], required: Iterable[str]) -> dict[str, Any]:
    """Return a dict with its values converted, and without the optional keys that are None."""
    if not isinstance(given, Mapping):
        raise BadInput(f"{name} should be a dict. See check --template numpy.")
    for key in given:
        if key not in rules:
            raise BadInput(f'{name}["{key}"] is not known. {suggest(str(key), list(rules))}')
    for key in required:
        if given.get(key) is None:
            raise BadInput(f'{name}["{key}"] is missing. It should be {rules[key].expected}.')
    return {
        key: _convert(f'{name}["{key}"]', value, rules[key])
        for key, value in given.items()
        if value is not None or key == "bias"  # None might mean "no bias" as well as "the default"
    }


def _convert(name: str, value: Any, rule: Rule) -> Any:
    with suppress(TypeError, ValueError, OverflowError):
        if rule.accepts(converted := rule.convert(value)):
            return converted
    raise BadInput(f"{name}: expected {rule.expected}, but got {value!r:.60}.")


def _integer(value: Any) -> int:
    if int(value) != float(value):
        raise ValueError(value)
    return int(value)


def _list_of(convert: Callable[[Any], Any], values: Any) -> list[Any]:
    if isinstance(values, str | bytes | Mapping):
        raise TypeError(values)
    return [convert(value) for value in values]


def _one_of(*names: str) -> Rule:
    return Rule(f"one of {', '.join(names)}", str, names.__contains__)


POSITIVE = Rule("a number above 0", float, lambda value: value > 0)
FRACTION = Rule("a number from 0 to below 1", float, lambda value: 0 <= value < 1)
OPTIMIZER_RULES = {
    "name": _one_of("sgd", "momentum", "nesterov", "rmsprop", "adam", "adamw"),
    "lr": POSITIVE,
    "momentum": FRACTION,
    "beta1": FRACTION,
    "beta2": FRACTION,
    "rho": FRACTION,
    "eps": POSITIVE,
    "weight_decay": Rule("a number of 0 or more", float, lambda value: value >= 0),
}
NETWORK_RULES = {
    "sizes": Rule(
        "a list of two or more positive integers",
        lambda sizes: _list_of(_integer, sizes),
        lambda sizes: len(sizes) >= 2 and min(sizes) > 0,
    ),
    "activation": Rule(
        "a name, or a list of names",
        lambda names: names if isinstance(names, str) else _list_of(str, names),
    ),
    "loss": _one_of("crossentropy", "binary_crossentropy", "mse", "mae", "huber"),
    "optimizer": Rule("a dict", lambda settings: settings),
    "output": Rule("the name of an activation", str),
    "bias": Rule("True or False", _integer, lambda value: value in (0, 1)),
    "rows": Rule("a positive integer", _integer, lambda rows: rows > 0),
}
