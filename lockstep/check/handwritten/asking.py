"""Loading a user's file, and putting the probes to it."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lockstep.check.handwritten.network import Tensors
from lockstep.check.handwritten.plain import plain_subject
from lockstep.check.handwritten.probes import Probe, probes_for
from lockstep.check.handwritten.subject import Function, Subject
from lockstep.check.process.places import place_of
from lockstep.check.process.user_file import UserFile
from lockstep.core.text import pluralize
from lockstep.errors import BadInput

ASKED = {  # `train` gets them all
    "predict": ("few rows", "7 rows"),
    "gradients": ("few rows", "3 rows", "7 rows", "no input", "tiny input", "large input", "sure"),
}
EXTREME = ("no input", "tiny input", "tiny error", "tiny steps", "large input", "sure", "steps")


class Observation(NamedTuple):
    subject: Subject
    probes: dict[str, Probe]
    answers: dict[str, dict[str, Tensors]]  # by function, then by probe

    def is_float32(self, function: str) -> bool:
        """Whatever type they came back in, every number is one. `gradients` shows as a step."""
        probe, answer = self.probes["7 rows"], self.answers[function]["7 rows"]
        values = [probe.tensors[k] - v if function == "gradients" else v for k, v in answer.items()]
        is_updated = any(not np.array_equal(v, probe.tensors.get(k, 0)) for k, v in answer.items())
        return is_updated and all(
            np.allclose(each, each.astype(np.float32), 1e-12, 1e-15) for each in values
        )


def observation_of(file: UserFile) -> Observation:
    with file.running("predict()"):
        subject, probes, answers = plain_subject(file.module), {}, {}
    if subject.declared and not subject.not_checked:
        probes = probes_for(subject.declared, subject.rows)
        for name, function in subject.functions.items():
            asked = {each: probes[each] for each in ASKED.get(name, probes) if each in probes}
            answers[name] = _answers(name, function, asked, file)
        if "steps" not in answers["train"]:  # at a high rate, a right network overflows too
            tensors, (first_batch, *_, last_batch) = probes["steps"]
            probes["steps"] = Probe(tensors, [first_batch, last_batch])
            found = _answers("train", subject.functions["train"], {"two": probes["steps"]}, file)
            answers["train"]["steps"] = found["two"]
        first, again = answers["train"]["7 rows"], subject.functions["train"](probes["7 rows"])
        if not all(np.allclose(again[key], first[key], 1e-6) for key in first):
            raise BadInput(
                "Training twice on the same batch gave other weights. Each call needs a fresh "
                "optimizer, and nothing random."
            )
    return Observation(replace(subject, functions={}), probes, answers)


def _answers(
    name: str, function: Function, probes: dict[str, Probe], file: UserFile
) -> dict[str, Tensors]:
    """An extreme probe may overflow in a network that is right. It is then left out."""
    answers = {}
    for kind, probe in probes.items():
        rows = " and ".join(dict.fromkeys(pluralize(len(x), "row") for x, _ in probe.batches))
        doing = f"{name}(), on {rows},"
        with file.running(doing), warnings.catch_warnings(action="ignore"):
            try:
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
