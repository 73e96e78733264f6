"""Moving the trained weights of one model into its port."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from lockstep.check.check import load
from lockstep.check.frameworks.build import build_model
from lockstep.check.frameworks.model import Inputs
from lockstep.check.graph.links import transfer
from lockstep.check.ports.batches import InputOptions
from lockstep.check.ports.comparison import Comparison
from lockstep.check.ports.predictions import ROUND_OFF, TOLERANCE, prediction_gap, usable_batches
from lockstep.check.process.client import UserProcess
from lockstep.check.process.user_file import UserFile
from lockstep.check.report import Report
from lockstep.check.side import Side, in_parallel
from lockstep.errors import BadInput, LockstepError

SUFFIXES = {"keras": (".weights.h5", ".keras"), "torch": (".pt", ".pth")}
FRAMEWORK_NAMES = {"keras": "Keras", "torch": "PyTorch"}


class Conversion(NamedTuple):
    report: Report  # of the architectures
    gap: float  # between the predictions, as a share of the largest
    example_count: int


class Refused(LockstepError):
    """The port would not predict what the model does, so its weights must not be kept."""


def convert(
    processes: list[UserProcess], files: list[Path], out: Path, options: InputOptions
) -> Conversion:
    """Write the first file's weights for the second file's model. `out` is a draft until then.

    The gap is measured on a new model that has loaded `out`. If this raises, discard that file.
    """
    if any(load(processes, files)):
        raise BadInput("convert takes Keras and PyTorch models, and no hand-written network.")
    a, b = in_parallel(*(partial(Side.build, process) for process in processes))
    if not out.name.endswith(SUFFIXES[b.framework]):
        raise BadInput(
            f"{b.name} is a {FRAMEWORK_NAMES[b.framework]} model, so --out should end in "
            f"{' or '.join(SUFFIXES[b.framework])}."
        )
    comparison = Comparison(a, b, report := Report(f"{b.name}, compared with {a.name}."))
    comparison.architecture(options)
    comparison.note_unused_weights()
    differences = comparison.alignment.differences
    if any(each.changes_predictions or each.topic == "dropout" for each in differences):
        raise Refused(f"Nothing was written, since the models differ.\n\n{report}")

    pairing = comparison.alignment.pairing
    comparison.use_weights(b.own_weights | transfer(pairing, a.own_weights, b.own_weights))
    b.process.call(_save_and_reload, out, b.batches[0])
    batches = usable_batches(a)
    gap = prediction_gap(a, b, pairing.outputs, batches)
    if not gap <= (ROUND_OFF if comparison.alignment.eps else TOLERANCE):
        raise Refused(
            f"Nothing was written, since the predictions would differ by {gap:.2g} of the "
            f"largest.\n\n{report}"
        )
    return Conversion(report, gap, len(batches) * len(a.batches[0][0]))


def _save_and_reload(file: UserFile, out: Path, inputs: Inputs) -> None:
    with file.running("Saving the weights"):
        file.model.save_weights(out)
    file.model = build_model(file)
    file.model.predict(inputs)  # Some models make their weights on their first call.
    with file.running("Loading the converted weights"):
        file.model.load_weights(out)
