"""The curves of the trials that a run is still training, or was when it was interrupted."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from lockstep.training.history import CurvePoint

LIVE_FILE = "unfinished.jsonl"  # a run has it once it has trained long enough to be shown

PointsByTrial = dict[str, list[CurvePoint]]  # by the trial's name


def is_live(run_folder: Path) -> bool:
    return (run_folder / LIVE_FILE).exists()


def clear_live(run_folder: Path) -> None:
    (run_folder / LIVE_FILE).unlink(missing_ok=True)


def save_points(run_folder: Path, points: PointsByTrial, replace: bool = False) -> None:
    """Add points to the curves so far, or replace those. This also marks the run as live."""
    with (run_folder / LIVE_FILE).open("w" if replace else "a", encoding="utf-8") as file:
        file.write(json.dumps(points) + "\n")


def load_points(run_folder: Path) -> PointsByTrial:
    points: PointsByTrial = defaultdict(list)
    with suppress(FileNotFoundError):
        for line in (run_folder / LIVE_FILE).read_text(encoding="utf-8").splitlines():
            with suppress(ValueError):  # it is being written, or the disk was full
                for trial, new_points in json.loads(line).items():
                    points[trial] += new_points
    return dict(points)
