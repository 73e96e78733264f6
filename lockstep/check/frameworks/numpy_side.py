"""Building the two sides of a comparison, of which either may be a hand-written network."""

from functools import partial

from lockstep.check.frameworks.numpy_model import NumpyModel
from lockstep.check.handwritten.config import Change, ReferenceConfig
from lockstep.check.handwritten.diagnose import Diagnosis, check_handwritten
from lockstep.check.handwritten.findings import describe_changes
from lockstep.check.process.client import UserProcess
from lockstep.check.process.user_file import UserFile
from lockstep.check.report import Finding, Report
from lockstep.check.side import Side, in_parallel
from lockstep.check.training.mistakes import in_file

# Conventions that no framework has a setting for. The reference is compared without them.
SET_ASIDE = ("output_guard", "loss_guard", "row_limit", "nesterov_form")
RUN_DIVISORS = ("nominal", "all")  # These show only in a run of several batches.


def build_sides(
    processes: list[UserProcess], are_handwritten: list[bool], steps: int, report: Report
) -> list[Side]:
    """A hand-written network is checked by itself first, and its reference stands in for it."""
    pairs = zip(processes, are_handwritten, strict=True)
    built = in_parallel(*(partial(_build, *pair, steps) for pair in pairs))
    conventions = [_set_aside(diagnosis) if diagnosis else [] for _, diagnosis in built]
    shared = {each.cause for each in conventions[0]} & {each.cause for each in conventions[1]}
    for (side, diagnosis), own in zip(built, conventions, strict=True):
        if diagnosis is None:
            continue
        alone = diagnosis.report
        bugs = [each for each in alone.findings if each.kind == "bug"]
        unshared = [each for each in own if each.cause not in shared]
        report.findings += [in_file(side.name, each) for each in bugs + unshared]
        report.not_checked += [f"{part}, in {side.name}" for part in alone.not_checked]
        report.notes += [f"{side.name}: {note}" for note in alone.notes]
        result = "checked against the reference, which showed its own bugs"
        report.covered.append(
            f"{side.name} is hand-written. It was first "
            f"{result if bugs else 'confirmed against the reference'}, and then compared by way "
            f"of that reference, with its own settings{' but without those bugs' * bool(bugs)}."
        )
    return [side for side, _ in built]


def _build(process: UserProcess, is_handwritten: bool, steps: int) -> tuple[Side, Diagnosis | None]:
    if not is_handwritten:
        return Side.build(process), None
    diagnosis = check_handwritten(process, steps)
    process.call(
        _stand_in, diagnosis.config.with_changes(*(Change(each, None) for each in SET_ASIDE))
    )
    return Side(process, NumpyModel.framework, can_train=True), diagnosis


def _stand_in(file: UserFile, config: ReferenceConfig) -> None:
    file.model = NumpyModel(file, config)


def _set_aside(diagnosis: Diagnosis) -> list[Finding]:
    """Return the file's conventions that the comparison will not see."""
    return [
        finding
        for change, finding in describe_changes(diagnosis.declared, diagnosis.config)
        if change.field in SET_ASIDE or change.value in RUN_DIVISORS
    ]
