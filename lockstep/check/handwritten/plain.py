"""A file with NETWORK and `train`, and perhaps `predict` and `gradients`."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from lockstep.check.handwritten.config import Change, Layer, ReferenceConfig
from lockstep.check.handwritten.declaration import read_network
from lockstep.check.handwritten.evidence import OUTPUT
from lockstep.check.handwritten.findings import Finding, of_variation
from lockstep.check.handwritten.formulas import NATURAL_OUTPUTS
from lockstep.check.handwritten.network import Tensors
from lockstep.check.handwritten.probes import Probe, probes_for
from lockstep.check.handwritten.reference import predict
from lockstep.check.handwritten.subject import Subject
from lockstep.check.process.places import defined_at, place_of
from lockstep.core.limits import check_network_size
from lockstep.core.text import suggest
from lockstep.errors import BadInput
from lockstep_spec import Array
from scratch_impl.activations import ACTIVATIONS


def plain_subject(module: ModuleType) -> Subject:
    network = read_network(module.NETWORK)
    if not callable(getattr(module, "train", None)):
        raise BadInput("It has NETWORK, but no function train(weights, batches).")
    recipe = _recipe(network)
    subject = Subject("plain", recipe, recipe, rows=network.get("rows"))
    calls = _Calls(module, recipe, subject.notes)
    for name in ("predict", "gradients", "train"):
        if callable(getattr(module, name, None)):
            subject.functions[name] = getattr(calls, name)
    if "predict" in subject.functions and (found := _random_predictions(calls, subject.rows)):
        subject.findings.append(found)
        del subject.functions["predict"]
    return subject


def _recipe(network: dict[str, Any]) -> ReferenceConfig:
    sizes, settings = network["sizes"], network["optimizer"]
    hidden, has_bias = network.get("activation", "linear"), bool(network.get("bias", True))
    check_network_size(sizes)
    if sizes[2:] and "activation" not in network:
        raise BadInput('NETWORK has hidden layers, but no "activation".')
    hidden = [hidden] * (len(sizes) - 2) if isinstance(hidden, str) else hidden
    if len(hidden) != len(sizes) - 2:
        raise BadInput(f'NETWORK["activation"] should list {len(sizes) - 2}: one a hidden layer.')
    natural = NATURAL_OUTPUTS.get(network["loss"], "linear")
    output = natural if network.get("output") in (None, "linear") else network["output"]
    for name in [*hidden, output]:
        if name not in (known := [*ACTIVATIONS, "softmax"]):
            raise BadInput(f"NETWORK names the activation {name}. {suggest(str(name), known)}")
    if network["loss"] == "crossentropy" and sizes[-1] == 1:
        raise BadInput('With one output, the loss is "binary_crossentropy".')

    name = settings["name"]
    if name == "sgd" and settings.get("momentum"):
        name = "momentum"
    decay = settings.get("weight_decay", 0.01 * (name == "adamw"))
    shrinking: dict[str, Any] = dict.fromkeys(
        ("decay", "decay_bias") if name == "adamw" else ("l2", "l2_bias"), decay
    )
    layers = tuple(
        Layer(*shape, str(activation), has_bias=has_bias, **shrinking)
        for shape, activation in zip(pairwise(sizes), [*hidden, output], strict=True)
    )
    return ReferenceConfig(
        layers,
        network["loss"],
        optimizer="adam" if name == "adamw" else name,
        lr=settings.get("lr", 0.01 if name == "rmsprop" else 0.001),
        penalises_last=bool(decay) and name != "adamw",
        gives="logits" if network.get("output") == "linear" != natural else "values",
        **{key: settings[key] for key in settings.keys() - {"name", "lr", "weight_decay"}},
    )


class _Calls:
    """The user's functions, on copies of a probe, with their results checked."""

    def __init__(self, module: ModuleType, recipe: ReferenceConfig, notes: list[str]) -> None:
        self.module, self.recipe, self.notes = module, recipe, notes
        self.changed: set[tuple[str, str]] = set()

    def train(self, probe: Probe) -> Tensors:
        return self._tensors(
            "train", self._call("train", weights=self._weights(probe), batches=probe.batches)
        )

    def gradients(self, probe: Probe) -> Tensors:
        """As a step of plain descent at a rate of 1."""
        [(x, y)] = probe.batches
        found = self._call("gradients", weights=self._weights(probe), x=x, y=y)
        return {
            key: probe.tensors[key] - each
            for key, each in self._tensors("gradients", found).items()
        }

    def predict(self, probe: Probe) -> Tensors:
        x, y = probe.batches[0]
        found = self._array("predict", self._call("predict", weights=self._weights(probe), x=x))
        found = found[:, None] if found.ndim == y.shape[1] == 1 else found
        self._require_shape("predict", "its result", found, y.shape)
        return {OUTPUT: found}

    def _weights(self, probe: Probe) -> list[Array]:
        return [
            probe.tensors.get((number, name), np.zeros(layer.outputs))
            for number, layer in enumerate(self.recipe.layers)
            for name in ("weight", "bias")
        ]

    def _call(self, name: str, **arguments: Any) -> Any:
        function, given = getattr(self.module, name), deepcopy(arguments)
        result = deepcopy(function(*given.values()))
        for argument in arguments:
            if (name, argument) not in self.changed and not _are_equal(
                given[argument], arguments[argument]
            ):
                self.changed.add((name, argument))
                place = _first_write(function, deepcopy(arguments), argument) or defined_at(
                    function
                )
                self.notes.append(
                    f"{name}() changes its argument {argument} in place, at {place}. The check "
                    "gives it copies, but your own callers may not."
                )
        return result

    def _tensors(self, name: str, result: Any) -> Tensors:
        layers, function = self.recipe.layers, getattr(self.module, name)
        if not isinstance(result, list | tuple) or len(result) != 2 * len(layers):
            found = (
                f"{len(result)} items"
                if isinstance(result, list | tuple)
                else type(result).__name__
            )
            raise BadInput(
                f"{name}() should return a list of {2 * len(layers)} arrays, [W0, b0, ...], but "
                f"returned {found.replace('NoneType', 'None')}, at {defined_at(function)}."
            )
        tensors = {}
        for number, layer in enumerate(layers):
            w, b = (self._array(name, each) for each in result[2 * number : 2 * number + 2])
            self._require_shape(name, f"W{number}", w, (layer.inputs, layer.outputs))
            self._require_shape(name, f"b{number}", b, (layer.outputs,))
            tensors[number, "weight"] = w
            if layer.has_bias:
                tensors[number, "bias"] = b
            elif name == "train" and b.any():
                raise BadInput(f'NETWORK has "bias": False, but train() changes b{number}.')
        return tensors

    def _array(self, name: str, value: Any) -> Array:
        try:
            return np.array(value.detach() if hasattr(value, "detach") else value, np.float64)
        except (TypeError, ValueError):
            place = defined_at(getattr(self.module, name))
            raise BadInput(f"{name}() returned something that is no array, at {place}.") from None

    def _require_shape(self, name: str, what: str, found: Array, shape: tuple[int, ...]) -> None:
        if found.shape != shape:
            place = defined_at(getattr(self.module, name))
            raise BadInput(
                f"{name}() gives {what} the shape {found.shape}, not {shape}, at {place}."
            )


def _arrays(value: Any) -> list[Any]:
    return (
        [a for each in value for a in _arrays(each)] if isinstance(value, list | tuple) else [value]
    )


def _are_equal(ours: Any, theirs: Any) -> bool:
    ours, theirs = _arrays(ours), _arrays(theirs)
    return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))


def _first_write(function: Callable[..., Any], arguments: dict[str, Any], name: str) -> str | None:
    for array in _arrays(arguments[name]):
        array.flags.writeable = False
    with suppress(Exception):
        try:
            function(*arguments.values())
        except ValueError as error:
            return place_of(error)
    return None


def _random_predictions(calls: _Calls, rows: int | None) -> Finding | None:
    """With one unit alone feeding the outputs, dropout leaves two predictions: one of them is
    that without the unit."""
    recipe = calls.recipe
    probe, last = probes_for(recipe, rows)["7 rows"], len(recipe.layers) - 1
    if all(_are_equal(*(calls.predict(probe)[OUTPUT] for _ in range(2))) for _ in range(3)):
        return None
    x, y = probe.batches[0]
    same_rows, tensors = [(x[[0] * len(x)], y)], deepcopy(probe.tensors)
    tensors[last, "weight"][1:] = 0
    for number in range(last):
        tensors[number, "weight"] *= not recipe.layers[number].has_bias
    seen = np.vstack([calls.predict(Probe(tensors, same_rows))[OUTPUT] for _ in range(30)])
    tensors[last, "weight"] *= 0
    dropped = np.isclose(seen, predict(recipe, tensors, x[:1]), 1e-5).all(axis=1)
    if (
        last
        and 0 < dropped.sum() < len(seen)
        and np.allclose(seen[~dropped], seen[~dropped][0], 1e-5)
    ):
        return of_variation(Change("dropout_mode", "training", (last - 1,)), recipe)
    return Finding(
        "forward", None, None, "bug", "predict() gives other numbers each time that it is called."
    )
