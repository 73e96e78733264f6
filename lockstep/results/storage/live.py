"""The curves of the trials that a run is still training, or was when it was interrupted."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from lockstep.training.history import CurvePoint
from lockstep.training.trial import TrialId

FOLDER = "unfinished"


def mark_live(run_folder: Path) -> None:
    """Mark a run as one that has trained long enough to be shown before it ends."""
    (run_folder / FOLDER).mkdir(exist_ok=True)


def is_live(run_folder: Path) -> bool:
    return (run_folder / FOLDER).is_dir()


def clear_live(run_folder: Path) -> None:
    shutil.rmtree(run_folder / FOLDER, ignore_errors=True)


def append_points(run_folder: Path, trial_id: TrialId, points: list[CurvePoint]) -> None:
    with (run_folder / FOLDER / f"{trial_id.name}.jsonl").open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(point) + "\n" for point in points)


def load_points(run_folder: Path, trial_id: TrialId) -> list[CurvePoint] | None:
    """Return the curves so far, or None if the trial has not started."""
    try:
        text = (run_folder / FOLDER / f"{trial_id.name}.jsonl").read_text(encoding="utf-8")
    except FileNotFoundError:
        return None
    points = []
    for line in text.splitlines():
        with suppress(ValueError):  # it is being written, or the disk was full
            points.append(json.loads(line))
    return points
