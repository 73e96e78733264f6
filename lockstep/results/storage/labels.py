"""How a run is labelled in MLflow. A later command that reuses the run may label it anew."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from lockstep.results.storage import records
from lockstep.results.storage.locks import logging_lock
from lockstep.results.storage.unlogged import mark_unlogged

LABELS_FILE = "labels.json"


@dataclass(frozen=True)
class Labels:
    command: str = ""  # the latest one that asked for the run
    source: str = "lockstep"  # the program that trained it
    name: str | None = None  # None: named after its implementation and overrides
    tags: dict[str, str] = field(default_factory=dict)
    experiment: str | None = None  # None: named after its data set
    in_sweep: bool = False
    # What earlier commands gave. MLflow has had those already, and a user may have edited them.
    earlier_name: str | None = None
    earlier_tags: dict[str, str] = field(default_factory=dict)

    @property
    def current_name(self) -> str | None:
        return self.name or self.earlier_name

    @property
    def all_tags(self) -> dict[str, str]:
        return self.earlier_tags | self.tags


def save_labels(run_folder: Path, labels: Labels) -> None:
    records.write_record(run_folder / LABELS_FILE, records.to_record(labels))


def load_labels(run_folder: Path) -> Labels:
    """Return a run's labels. A run in format 1 has none, and damaged ones cost no result."""
    try:
        return records.load_record(Labels, run_folder / LABELS_FILE)
    except records.READ_ERRORS:
        return Labels()


def relabel(run_folder: Path, labels: Labels) -> None:
    """Add a later command's labels to a run's own, and mark the run to be logged again."""
    with logging_lock(run_folder.parent):
        old = load_labels(run_folder)
        labels = replace(labels, earlier_name=old.current_name, earlier_tags=old.all_tags)
        save_labels(run_folder, replace(labels, source=old.source))
        mark_unlogged(run_folder)
