"""Checking one file by itself, or two against each other."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lockstep.check.alone import check_alone
from lockstep.check.frameworks.numpy_side import build_sides
from lockstep.check.handwritten.diagnose import DEFAULT_STEPS, check_handwritten
from lockstep.check.ports.architecture import compare_architectures
from lockstep.check.ports.batches import InputOptions
from lockstep.check.ports.comparison import Comparison
from lockstep.check.ports.training_mode import compare_training_modes
from lockstep.check.ports.weights import compare_own_weights
from lockstep.check.process.client import UserProcess
from lockstep.check.process.user_file import Source
from lockstep.check.report import Report
from lockstep.check.side import Side, in_parallel
from lockstep.check.training.stage import compare_training

SECONDS = 10.0  # for one call of the user's code


class Options(NamedTuple):
    inputs: InputOptions = InputOptions()
    steps: int = DEFAULT_STEPS
    require_weights: bool = False  # It is a bug if B doesn't hold the weights of A.


DEFAULT_OPTIONS = Options()


def check(
    file: Path,
    port: Path | None = None,
    seconds: float = SECONDS,
    options: Options = DEFAULT_OPTIONS,
) -> Report:
    """Check a file, or a port of it. Raise `BadInput` if one of them can't be run."""
    files = [file] if port is None else [file, port]
    with processes_for(files, seconds) as processes:
        return check_in(processes, files, options)


@contextmanager
def processes_for(files: list[Path], seconds: float) -> Iterator[list[UserProcess]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(UserProcess(seconds))) for _ in files]


def load(processes: list[UserProcess], files: list[Path]) -> list[bool]:
    """Load each file in its process. Return for each whether it is a hand-written network."""
    sources = [Source.parse(file) for file in files]
    in_full = len({source.name() for source in sources}) < len(sources)
    pairs = zip(processes, sources, strict=True)
    return in_parallel(
        *(partial(each.load, source, source.name(in_full)) for each, source in pairs)
    )


def check_in(processes: list[UserProcess], files: list[Path], options: Options) -> Report:
    """Do what `check` does, in processes that are running already."""
    are_handwritten = load(processes, files)
    if are_handwritten == [True]:
        report = check_handwritten(processes[0], options.steps).report
    elif len(files) == 1:
        side = Side.build(processes[0])
        report = check_alone(side, options.inputs, options.steps)
        _note_unset_flags([side], report)
    else:
        report = Report(f"{processes[1].name}, compared with {processes[0].name}.")
        a, b = build_sides(processes, are_handwritten, options.steps, report)
        _compare(a, b, options, report)
        _note_unset_flags([a, b], report)
    report.notes += [note for process in processes for note in process.notes()]
    return report


def _note_unset_flags(sides: list[Side], report: Report) -> None:
    """A mode that was never set looks like a bug."""
    if report.verdict == "bug":
        report.notes += [
            f"The argument `{flag}` of __call__ in {side.name} was left at its default. If it sets "
            "the mode, that may be the cause: rename it to `train` or `deterministic`, or make "
            "training its default and define predict(module, x)."
            for side in sides
            for flag in side.ask("unset_flags")
        ]


def _compare(a: Side, b: Side, options: Options, report: Report) -> None:
    comparison = Comparison(a, b, report)
    compare_architectures(comparison, options.inputs)
    if options.require_weights or "numpy" not in (a.framework, b.framework):
        compare_own_weights(comparison, options.require_weights)  # A hand-written network has none.
    compare_training_modes(comparison)
    if lacking := [side.name for side in (a, b) if not side.can_train]:
        names = " or ".join(lacking)
        report.covered.append(
            f"Training was not checked: there is no loss and optimizer in {names}."
        )
    else:
        pairing = comparison.training_alignment.pairing
        compare_training(a, b, pairing, comparison.is_same_network, options.steps, report)
