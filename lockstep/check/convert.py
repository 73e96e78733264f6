"""Moving the trained weights of one model into its port."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lockstep.check.check import load
from lockstep.check.frameworks.build import brief, build_model, code_needed, load_keras_file
from lockstep.check.frameworks.model import Inputs
from lockstep.check.frameworks.wording import TITLES
from lockstep.check.graph.links import transfer
from lockstep.check.ports.architecture import compare_architectures
from lockstep.check.ports.batches import InputOptions
from lockstep.check.ports.comparison import Comparison
from lockstep.check.ports.predictions import ROUND_OFF, TOLERANCE, prediction_gap, usable_batches
from lockstep.check.process.client import UserProcess
from lockstep.check.process.user_file import UserFile
from lockstep.check.report import Report
from lockstep.check.side import Side, in_parallel
from lockstep.errors import BadInput, LockstepError

SUFFIXES = {"keras": (".weights.h5", ".keras"), "torch": (".pt", ".pth"), "flax": (".msgpack",)}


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
    a, b = _build_sides(processes, files)
    _require_suitable_format(b, out)

    report = Report(f"{b.name}, compared with {a.name}.")
    comparison = Comparison(a, b, report)
    compare_architectures(comparison, options)
    alignment = comparison.alignment
    if any(each.changes_predictions or each.topic == "dropout" for each in alignment.differences):
        raise Refused(f"Nothing was written, since the models differ.\n\n{report}")

    converted = transfer(alignment.pairing, a.own_weights, b.own_weights)
    comparison.use_weights(b.own_weights | converted)
    b.process.call(_save, out)
    b.process.call(_rebuild_with_weights, out, b.batches[0])

    batches = usable_batches(a)
    gap = prediction_gap(a, b, alignment.pairing.outputs, batches)
    tolerance = ROUND_OFF if alignment.eps else TOLERANCE
    if not gap <= tolerance:  # NaN fails too.
        raise Refused(
            f"Nothing was written, since the predictions would differ by {gap:.2g} of the "
            f"largest.\n\n{report}"
        )
    batch_size = len(a.batches[0][0])
    return Conversion(report, gap, len(batches) * batch_size)


def _build_sides(processes: list[UserProcess], files: list[Path]) -> list[Side]:
    are_handwritten = load(processes, files)
    if any(are_handwritten):
        raise BadInput("convert takes Keras, PyTorch and Flax models, and no hand-written network.")
    return in_parallel(*(partial(Side.build, process) for process in processes))


def _require_suitable_format(port: Side, out: Path) -> None:
    suffixes = SUFFIXES[port.framework]
    if not out.name.endswith(suffixes):
        raise BadInput(
            f"{port.name} is a {TITLES[port.framework]} model, so --out should end in "
            f"{' or '.join(suffixes)}."
        )
    if out.suffix == ".keras" and (problem := _try_keras_file(port, out)):
        raise BadInput(
            f"Nothing was written, since keras.saving.load_model could not load {port.name} from "
            f"a .keras file: {problem}. Let --out end in .weights.h5, and load that with "
            "build().load_weights()."
        )


def _try_keras_file(port: Side, out: Path) -> str | None:
    """Save the port, and return why a process that never ran its code can't load it, if so."""
    with closing(UserProcess(port.process.call(_seconds))) as fresh:
        fresh.name = port.name
        return port.process.call(_saving_problem, out) or fresh.call(_loading_problem, out)


# The functions below run in the port's process, or in the fresh one.


def _seconds(file: UserFile) -> float:
    return file.seconds


def _saving_problem(file: UserFile, out: Path) -> str | None:
    with file.running("Saving the model"):
        try:
            file.model.save_weights(out)
        except (NotImplementedError, TypeError, ValueError) as error:
            return f"saving it raised {brief(error).rstrip('.')}"
    return None


def _loading_problem(file: UserFile, out: Path) -> str | None:
    with file.running("Loading the saved model"):
        try:
            load_keras_file(out)
        except Exception as error:
            needed = code_needed(error)
            return f"it uses {needed[0]}" if needed else f"it raised {brief(error).rstrip('.')}"
    return None


def _save(file: UserFile, out: Path) -> None:
    with file.running("Saving the weights"):
        file.model.save_weights(out)


def _rebuild_with_weights(file: UserFile, out: Path, inputs: Inputs) -> None:
    file.model = build_model(file)
    file.model.predict(inputs)  # Some models make their weights on their first call.
    with file.running("Loading the converted weights"):
        file.model.load_weights(out)
