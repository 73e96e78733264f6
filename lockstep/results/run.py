"""One implementation's run of a job."""

import platform
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from lockstep.training.trial import TrialId

BUILT_IN_IMPLS = ("scratch", "keras", "torch")  # they are listed first, and in this order
LIBRARIES = (
    "nn-lockstep",
    "numpy",
    "keras",
    "tensorflow",
    "tensorflow-cpu",
    "torch",
    "scikit-learn",
    "pandas",
)


@dataclass(frozen=True)
class RunMetadata:
    """Who set out to train what, and when."""

    impl: str
    target: str  # the trainer's class, or a function for mode=native or a baseline
    source_sha256: str | None  # of its code
    job: str
    command: str
    settings: dict[str, Any]
    overrides: list[str]
    trial_ids: list[TrialId] = field(metadata={"alias": "places"})
    data_sha256: str
    split_sha256: str
    versions: dict[str, str]
    started: float  # seconds since 1970

    @property
    def averages(self) -> list[str]:
        """The names of their folders: one for each split, if it has several seeds."""
        names = list(dict.fromkeys(trial_id.average_name for trial_id in self.trial_ids))
        return names if len(names) < len(self.trial_ids) else []

    def is_like(self, other: "RunMetadata") -> bool:
        """Whether the same code was to train the same job."""
        same = ("job", "impl", "target", "source_sha256", "versions")
        return all(getattr(self, name) == getattr(other, name) for name in same)


@dataclass(frozen=True)
class TrialResult:
    """A finished trial, in a few numbers. Its arrays are a `History`."""

    trial_id: TrialId = field(metadata={"alias": "place"})
    split_sha256: str
    train_rows: int
    test_rows: int
    scores: dict[str, int | float]  # a count stays whole when it is read back
    naive_scores: dict[str, float]
    best: dict[str, int | float]
    cost: dict[str, float]
    diverged_at: int | None
    split_seed: int = 0  # as far as it decided the weights, which it didn't in format 1

    @property
    def pairing_key(self) -> tuple[str, int]:
        """All that chance decided. Trials that share it can be paired."""
        return self.split_sha256, self.trial_id.own_seed(self.split_seed)

    @property
    def measures(self) -> dict[str, float]:
        return self.scores | self.best | self.cost


@dataclass(frozen=True)
class Run:
    folder: Path
    metadata: RunMetadata
    results: list[TrialResult]  # of the trials that have finished
    averages: list[TrialResult] = field(default_factory=list)  # of each split's seeds' predictions
    error: str | None = None

    @property
    def impl(self) -> str:
        return self.metadata.impl

    @property
    def name(self) -> str:
        """It is unique, in any results folder."""
        return f"{self.metadata.job}/{self.folder.name}"

    @property
    def finished(self) -> bool:
        planned = (len(self.metadata.trial_ids), len(self.metadata.averages))
        return (len(self.results), len(self.averages)) == planned

    @property
    def is_ensemble(self) -> bool:
        return bool(self.averages and self.metadata.settings.get("ensemble"))

    @property
    def scored(self) -> list[TrialResult]:
        """What the run is judged by."""
        return self.averages if self.is_ensemble else self.results

    @property
    def diverged(self) -> bool:
        return any(result.diverged_at for result in self.results)

    def total(self, cost: str) -> float | None:
        spent = [result.cost[cost] for result in self.results if cost in result.cost]
        return sum(spent) if spent else None


@cache
def library_versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library.removesuffix("-cpu")] = version(library)
    return found
