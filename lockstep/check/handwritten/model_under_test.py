"""Calling the user's functions and validating what they return. This runs in the user's process."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from lockstep.check.handwritten.backpropagation import Weights
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.handwritten.measurements import PREDICTIONS
from lockstep.check.handwritten.probes import Probe
from lockstep.check.handwritten.reference import weights_from_list, weights_to_list
from lockstep.check.process.places import defined_at, place_of
from lockstep.check.process.user_file import UserFile
from lockstep.core.text import pluralize
from lockstep.errors import BadInput
from lockstep_spec import Array

LARGE_BLOCK_BYTES = 30 * 2**20


def run_probe(
    file: UserFile, config: ReferenceConfig, name: str, probe: Probe, may_overflow: bool
) -> tuple[Weights | None, float]:
    """Return a function's result, or None if it overflowed, and its share of the time limit."""
    # Once a block this large has been freed, glibc reuses smaller ones instead of returning them to
    # the system. That makes a long run of a wide network about three times as fast.
    np.empty(LARGE_BLOCK_BYTES, np.uint8)
    model, started = ModelUnderTest(file, config, name), time.monotonic()
    with file.running(model.describe_call(probe)), warnings.catch_warnings(action="ignore"):
        result = model.run_if_finite(probe) if may_overflow else model.run_finite(probe)
    return result, (time.monotonic() - started) / file.time_limit


def mutation_notes(file: UserFile, config: ReferenceConfig, name: str, probe: Probe) -> list[str]:
    """Return a note for each argument that a function modifies in place."""
    model = ModelUnderTest(file, config, name)
    original, passed, notes = model.arguments(probe), model.arguments(probe), []
    with warnings.catch_warnings(action="ignore"):
        with file.running(model.describe_call(probe)):
            model.function(*passed.values())
        for argument in original:
            if not _are_equal(original[argument], passed[argument]):
                with file.running(model.describe_call(probe)):
                    place = _first_write(model.function, model.arguments(probe), argument)
                notes.append(
                    f"{name}() changes its argument {argument} in place, at {place}. The check "
                    "passes copies, but your own callers may not."
                )
    return notes


class ModelUnderTest:
    """One of the user's functions, `train`, `gradients` or `predict`, adapted to take a probe."""

    def __init__(self, file: UserFile, config: ReferenceConfig, name: str) -> None:
        self.config, self.name, self.function = config, name, getattr(file.module, name)

    def describe_call(self, probe: Probe) -> str:
        sizes = dict.fromkeys(pluralize(len(x), "row") for x, _ in probe.batches)
        steps = f"{len(probe.batches)} batches of " if len(probe.batches) > 1 else ""
        return f"{self.name}(), on {steps}{' and '.join(sizes)},"

    def arguments(self, probe: Probe) -> dict[str, Any]:
        """Return new copies of the probe's arrays, with zeros for the inputs that it leaves out."""
        weights = deepcopy(weights_to_list(self.config, probe.weights))
        unused = self.config.sizes[0] - len(weights[0])
        weights[0] = np.vstack([weights[0], np.zeros((unused, weights[0].shape[1]))])
        batches = [(np.hstack([x, np.zeros((len(x), unused))]), y.copy()) for x, y in probe.batches]
        if self.name == "train":
            return {"weights": weights, "batches": batches}
        x, y = batches[0]
        return {"weights": weights, "x": x} | ({"y": y} if self.name == "gradients" else {})

    def run(self, probe: Probe) -> Weights:
        """Return the function's result. Gradients are returned as a step of SGD at a rate of 1."""
        returned = self.function(*self.arguments(probe).values())
        if self.name == "predict":
            shape, output = probe.batches[0][1].shape, self._to_array(returned)
            output = output[:, None] if output.ndim == shape[1] == 1 else output
            self._require_shape("its result", output, shape)
            return {PREDICTIONS: output}
        result = self._to_weights(returned)
        result[0, "weight"] = result[0, "weight"][: len(probe.weights[0, "weight"])]
        if self.name == "gradients":
            return {key: probe.weights[key] - gradient for key, gradient in result.items()}
        return result

    def run_if_finite(self, probe: Probe) -> Weights | None:
        with suppress(OverflowError, ZeroDivisionError):
            if _is_finite(result := self.run(probe)):
                return result
        return None

    def run_finite(self, probe: Probe) -> Weights:
        """Return the result, or raise an error that says where the first NaN or infinity arose."""
        if _is_finite(result := self.run(probe)):
            return result
        message = f"{self.describe_call(probe)} returned NaN or infinity."
        try:
            with np.errstate(all="raise", under="ignore"):
                self.run(probe)
        except FloatingPointError as error:
            message += f" It begins with: {error}.\nAt {place_of(error)}"
        raise BadInput(message)

    def _to_weights(self, returned: Any) -> Weights:
        count, is_list = 2 * len(self.config.layers), isinstance(returned, list | tuple)
        if not is_list or len(returned) != count:
            found = f"{len(returned)} items" if is_list else type(returned).__name__
            raise BadInput(
                f"{self.name}() should return a list of {count} arrays, [W0, b0, ...], but "
                f"returned {found.replace('NoneType', 'None')}, at {defined_at(self.function)}."
            )
        arrays = [self._to_array(value) for value in returned]
        for index, layer in enumerate(self.config.layers):
            w, b = arrays[2 * index : 2 * index + 2]
            self._require_shape(f"W{index}", w, (layer.inputs, layer.outputs))
            self._require_shape(f"b{index}", b, (layer.outputs,))
            if self.name == "train" and not layer.has_bias and b.any():
                raise BadInput(f'NETWORK has "bias": False, but train() changes b{index}.')
        return weights_from_list(self.config, arrays)

    def _to_array(self, value: Any) -> Array:
        try:
            return np.array(value.detach() if hasattr(value, "detach") else value, np.float64)
        except (TypeError, ValueError):
            place = defined_at(self.function)
            raise BadInput(
                f"{self.name}() returned something that is not an array, at {place}."
            ) from None

    def _require_shape(self, what: str, array: Array, shape: tuple[int, ...]) -> None:
        if array.shape != shape:
            place = defined_at(self.function)
            raise BadInput(
                f"{self.name}() gives {what} the shape {array.shape}, not {shape}, at {place}."
            )


def _is_finite(result: Weights) -> bool:
    return all(np.isfinite(array).all() for array in result.values())


def _flatten(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [array for item in value for array in _flatten(item)]
    return [value]


def _are_equal(first: Any, second: Any) -> bool:
    first, second = _flatten(first), _flatten(second)
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def _first_write(function: Callable[..., Any], arguments: dict[str, Any], name: str) -> str:
    """Find the line that writes to an argument, by making the argument read-only."""
    for array in _flatten(arguments[name]):
        array.flags.writeable = False
    with suppress(Exception):
        try:
            function(*arguments.values())
        except ValueError as error:
            return place_of(error) or defined_at(function)
    return defined_at(function)
