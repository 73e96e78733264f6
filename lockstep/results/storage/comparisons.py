"""A comparison's folder: the verdict on some runs of a job, and their figures."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from lockstep.results.run import Run
from lockstep.results.storage import records
from lockstep.results.storage.locks import logging_lock
from lockstep.results.storage.unlogged import mark_unlogged
from lockstep.verdict.overall import MAIN_FIGURE, Comparison, TrialComparison, overall_verdict

VERDICT_FILE = "verdict.json"


def save_comparison(
    runs: list[Run], trials: list[TrialComparison], importance: dict[str, float] | None
) -> Comparison:
    """Save the verdict in a new folder, which has no figures yet."""
    folder = runs[0].folder.with_name(records.timestamped_name("comparison", time.time()))
    verdict = overall_verdict([run.impl for run in runs], trials)
    names = [run.folder.name for run in runs]
    comparison = Comparison(folder, names, verdict, False, trials, importance)
    with records.atomic_write(folder) as draft:
        records.write_record(draft / VERDICT_FILE, records.to_record(comparison))
        mark_unlogged(draft)
    return comparison


@contextmanager
def adding_figures(comparison: Comparison, gallery: bool) -> Iterator[Path]:
    """Yield a folder to draw in, then move its figures to the comparison's, to be logged."""
    with TemporaryDirectory(prefix=".writing-", dir=comparison.folder) as draft:
        yield Path(draft)
        with logging_lock(comparison.folder.parent):
            mark_unlogged(comparison.folder)
            for file in sorted(Path(draft).iterdir(), key=lambda file: file.name == MAIN_FIGURE):
                file.replace(comparison.folder / file.name)
            record = records.to_record(replace(comparison, gallery=gallery))
            records.write_record(comparison.folder / VERDICT_FILE, record)


def is_comparison(folder: Path) -> bool:
    return (folder / VERDICT_FILE).exists()


def load_comparison(folder: Path) -> Comparison:
    with records.translate_read_errors(folder):
        return records.load_record(Comparison, folder / VERDICT_FILE)


def find_comparison(runs: list[Run]) -> Comparison | None:
    """Return the newest comparison of exactly these runs, if there is one."""
    for file in sorted(runs[0].folder.parent.glob(f"*/{VERDICT_FILE}"), reverse=True):
        with suppress(records.UnreadableResults):
            comparison = load_comparison(file.parent)
            if comparison.runs == [run.folder.name for run in runs]:
                return comparison
    return None
