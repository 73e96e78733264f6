"""One implementation's run of a job."""

import platform
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from lockstep.runs.trial import Place

BUILT_IN = ("scratch", "keras", "torch")  # they are listed first, and in this order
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
class Attempt:
    """Who set out to train what, and when."""

    impl: str
    target: str  # the trainer's class, or a function for mode=native or a baseline
    source_sha256: str | None  # of its code
    job: str
    command: str
    settings: dict[str, Any]
    overrides: list[str]
    places: list[Place]
    data_sha256: str
    split_sha256: str
    versions: dict[str, str]
    started: float  # seconds since 1970

    @property
    def averages(self) -> list[str]:
        """The names of their folders: one for each split, if it has several seeds."""
        names = list(dict.fromkeys(place.average_name for place in self.places))
        return names if len(names) < len(self.places) else []

    def is_like(self, other: "Attempt") -> bool:
        """Whether the same code was to train the same job."""
        same = ("job", "impl", "target", "source_sha256", "versions")
        return all(getattr(self, name) == getattr(other, name) for name in same)


@dataclass(frozen=True)
class Result:
    """A finished trial, in a few numbers. Its arrays are a `History`."""

    place: Place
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
    def draw(self) -> tuple[str, int]:
        """All that chance decided. Trials that share it can be paired."""
        return self.split_sha256, self.place.own_seed(self.split_seed)

    @property
    def measures(self) -> dict[str, float]:
        return self.scores | self.best | self.cost


@dataclass(frozen=True)
class Run:
    folder: Path
    attempt: Attempt
    results: list[Result]  # of the trials that have finished
    averages: list[Result] = field(default_factory=list)  # of each split's seeds' predictions
    error: str | None = None

    @property
    def impl(self) -> str:
        return self.attempt.impl

    @property
    def name(self) -> str:
        """It is unique, in any results folder."""
        return f"{self.attempt.job}/{self.folder.name}"

    @property
    def finished(self) -> bool:
        planned = (len(self.attempt.places), len(self.attempt.averages))
        return (len(self.results), len(self.averages)) == planned

    @property
    def is_ensemble(self) -> bool:
        return bool(self.averages and self.attempt.settings.get("ensemble"))

    @property
    def scored(self) -> list[Result]:
        """What the run is judged by."""
        return self.averages if self.is_ensemble else self.results

    @property
    def diverged(self) -> bool:
        return any(result.diverged_at for result in self.results)

    def total(self, cost: str) -> float | None:
        spent = [result.cost[cost] for result in self.results if cost in result.cost]
        return sum(spent) if spent else None


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library.removesuffix("-cpu")] = version(library)
    return found
