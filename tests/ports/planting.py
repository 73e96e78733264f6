"""Writing the files to check, with or without a planted fault, and asserting what a report says."""

import re
from pathlib import Path
from typing import NamedTuple

PAIRS = Path(__file__).parent / "pairs"
KERAS, TORCH = "in_keras", "in_torch"


class Fault(NamedTuple):
    """An edit to one file of a pair. The edited file is checked as B, beside the other one."""

    pair: str
    file: str
    edits: list[tuple[str, str]]  # (old, new), where old occurs exactly once
    layers: tuple[str, ...]  # any of these places in B is right; empty for the loss and optimizer
    cause: str  # a regular expression, to search for without regard to case
    kind: str  # "bug", or "convention" when both sides are at their framework's default
    beside: str | None = None  # the other file, if it is not that of Keras or PyTorch in turn


def assert_found(report, faults):
    """Each fault has its cause, place and kind, and no bug has another cause."""
    for fault in faults:
        assert any(
            each.cause
            and re.search(fault.cause, words(each), re.IGNORECASE)
            and (each.layer in fault.layers or not fault.layers)
            and each.kind == fault.kind
            for each in report.findings
        ), report
    for bug in (each for each in report.findings if each.kind == "bug"):
        assert any(re.search(fault.cause, words(bug), re.IGNORECASE) for fault in faults), report
    assert not report.not_checked, report


def assert_exactly(report, patterns):
    counts = [sum(bool(re.search(p, words(each))) for each in report.findings) for p in patterns]
    assert counts == [1] * len(patterns), report
    assert (len(report.findings), report.not_checked) == (len(patterns), []), report


def words(finding):
    return f"{finding.cause} {finding.fix}"


def plant(faults, folder) -> tuple[Path, Path]:
    files = {(fault.pair, fault.file) for fault in faults}
    assert len(files) == 1, f"Expected faults in one file, got {sorted(files)}"
    pair, file = files.pop()
    text = (PAIRS / pair / f"{file}.py").read_text()
    for fault in faults:
        for old, new in fault.edits:
            assert text.count(old) == 1, f"Expected {old!r} once in {pair}/{file}.py"
            text = text.replace(old, new)
    edited = Path(folder) / f"{file}.py"
    edited.write_text(text)
    return PAIRS / pair / f"{faults[0].beside or (TORCH if file == KERAS else KERAS)}.py", edited


def write(folder, *texts):
    """Save one or two texts as a.py and b.py, and return their paths."""
    files = [folder / name for name in ("a.py", "b.py")[: len(texts)]]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    return files
