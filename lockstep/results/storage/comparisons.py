"""A comparison's folder: the verdict on some runs of a job, and their figures."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lockstep.results.run import Run
from lockstep.results.storage import records
from lockstep.results.storage.unlogged import mark_unlogged
from lockstep.verdict.overall import Comparison, TrialComparison, overall_verdict, worst_trial

VERDICT_FILE = "verdict.json"


def save_comparison(
    runs: list[Run],
    trials: list[TrialComparison],
    gallery: bool,
    importance: dict[str, float] | None,
    draw: Callable[[Path, TrialComparison], None],
) -> Comparison:
    """Save the verdict in a new folder, and call `draw` to add the worst trial's figures."""
    folder = runs[0].folder.with_name(records.timestamped_name("comparison", time.time()))
    verdict = overall_verdict([run.impl for run in runs], trials)
    names = [run.folder.name for run in runs]
    comparison = Comparison(folder, names, verdict, gallery, trials, importance)
    with records.atomic_write(folder) as draft:
        records.write_record(draft / VERDICT_FILE, records.to_record(comparison))
        draw(draft, worst_trial(trials))
        mark_unlogged(draft)
    return comparison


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
