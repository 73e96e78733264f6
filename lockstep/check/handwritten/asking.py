"""Loading a user's file, and putting the probes to it."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import numpy as np

from lockstep.check.handwritten.network import Tensors
from lockstep.check.handwritten.observe import Observation
from lockstep.check.handwritten.probes import Probe, probes_for
from lockstep.check.process.places import FILES, place_of
from lockstep.check.handwritten.subject import Function, Subject
from lockstep.core.text import pluralize
from lockstep.errors import BadInput

ASKED = {  # `train` gets them all
    "predict": ("few rows", "7 rows"),
    "gradients": ("few rows", "3 rows", "7 rows", "no input", "tiny input", "large input", "sure"),
}
EXTREME = ("no input", "tiny input", "tiny error", "tiny steps", "large input", "sure", "steps")

Begin = Callable[[str], None]  # is told what the user's code is about to do


def observation_of(file: Path, begin: Begin = lambda doing: None) -> Observation:
    subject, probes, answers = _subject(_loaded(file), begin), {}, {}
    if subject.declared and not subject.not_checked:
        probes = probes_for(subject.declared, subject.rows)
        for name, function in subject.functions.items():
            asked = {each: probes[each] for each in ASKED.get(name, probes) if each in probes}
            answers[name] = _answers(name, function, asked, begin)
        if "steps" not in answers["train"]:  # at a high rate, a right network overflows too
            tensors, (first_batch, *_, last_batch) = probes["steps"]
            probes["steps"] = Probe(tensors, [first_batch, last_batch])
            found = _answers("train", subject.functions["train"], {"two": probes["steps"]}, begin)
            answers["train"]["steps"] = found["two"]
        first, again = answers["train"]["7 rows"], subject.functions["train"](probes["7 rows"])
        if not all(np.allclose(again[key], first[key], 1e-6) for key in first):
            raise BadInput(
                "Training twice on the same batch gave other weights. Each call needs a fresh "
                "optimizer, and nothing random."
            )
    return Observation(file.name, replace(subject, functions={}), probes, answers)


def _loaded(file: Path) -> ModuleType:
    """Not as `__main__`, so that a script's own training stays out of it."""
    FILES[:] = [file]
    module = sys.modules["network_under_check"] = ModuleType("network_under_check")
    module.__file__ = str(file)
    SourceFileLoader(module.__name__, str(file)).exec_module(module)
    return module


def _subject(module: ModuleType, begin: Begin) -> Subject:
    if hasattr(module, "NETWORK"):
        from lockstep.check.handwritten.plain import plain_subject

        begin("predict()")
        return plain_subject(module)
    if not callable(getattr(module, "build", None)):
        raise BadInput("It has neither NETWORK and train(), nor build(). See check --template.")
    begin("build()")
    built = module.build()
    if "keras" in sys.modules and isinstance(built, sys.modules["keras"].Model):
        from lockstep.check.subjects.in_keras import keras_subject

        return keras_subject(module, built)
    if "torch" in sys.modules and isinstance(built, tuple | list) and len(built) == 3:
        from lockstep.check.subjects.in_torch import torch_subject

        return torch_subject(module, built)
    raise BadInput("build() should return a compiled Keras model, or (module, optimizer, loss_fn).")


def _answers(
    name: str, function: Function, probes: dict[str, Probe], begin: Begin
) -> dict[str, Tensors]:
    """An extreme probe may overflow in a network that is right. It is then left out."""
    answers = {}
    for kind, probe in probes.items():
        rows = " and ".join(dict.fromkeys(pluralize(len(x), "row") for x, _ in probe.batches))
        begin(doing := f"{name}(), on {rows},")
        try:
            with warnings.catch_warnings(action="ignore"):
                answer = function(probe)
        except (OverflowError, ZeroDivisionError):
            if kind in EXTREME:
                continue
            raise
        if all(np.isfinite(each).all() for each in answer.values()):
            answers[kind] = answer
        elif kind not in EXTREME:
            raise BadInput(f"{doing} returned NaN or infinity.{_first_invalid(function, probe)}")
    return answers


def _first_invalid(function: Function, probe: Probe) -> str:
    try:
        with np.errstate(all="raise", under="ignore"):
            function(probe)
    except FloatingPointError as error:
        return f" It begins with: {error}.\nAt {place_of(error)}"
    return ""
