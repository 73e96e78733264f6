"""A comparison's folder: the verdict on some runs of a job, and their figures."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lockstep.results.run import Run
from lockstep.results.storage.records import (
    UnreadableResults,
    atomic_write,
    parse_record,
    read_record,
    timestamped_name,
    translate_read_errors,
    write_record,
)
from lockstep.results.storage.unlogged import mark_unlogged
from lockstep.verdict.overall import Comparison, TrialComparison, overall_verdict, worst_trial

RECORD = "verdict.json"


def save_comparison(
    runs: list[Run],
    trials: list[TrialComparison],
    gallery: bool,
    importance: dict[str, float] | None,
    draw: Callable[[Path, TrialComparison], None],
) -> Comparison:
    folder = runs[0].folder.with_name(timestamped_name("comparison", time.time()))
    verdict = overall_verdict([run.impl for run in runs], trials)
    names = [run.folder.name for run in runs]
    with atomic_write(folder) as draft:
        facts = {"runs": names, "verdict": verdict, "gallery": gallery, "trials": trials}
        write_record(draft / RECORD, facts | {"importance": importance})
        draw(draft, worst_trial(trials))
        mark_unlogged(draft)
    return Comparison(folder, names, verdict, gallery, trials, importance)


def is_comparison(folder: Path) -> bool:
    return (folder / RECORD).exists()


def load_comparison(folder: Path) -> Comparison:
    with translate_read_errors(folder):
        return parse_record(Comparison, read_record(folder / RECORD) | {"folder": folder})


def find_comparison(runs: list[Run]) -> Comparison | None:
    """The newest one of exactly these runs."""
    for file in sorted(runs[0].folder.parent.glob(f"*/{RECORD}"), reverse=True):
        with suppress(UnreadableResults):
            comparison = load_comparison(file.parent)
            if comparison.runs == [run.folder.name for run in runs]:
                return comparison
    return None
