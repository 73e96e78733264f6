"""A run, which is one implementation's training of a job, and the results of its trials."""

import platform
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from lockstep.core.implementations import implementations
from lockstep.training.trial import TrialId


@dataclass(frozen=True)
class RunMetadata:
    """What a run trains, with which code and data. It is saved before training starts."""

    impl: str
    target: str  # the trainer's class, or a function for mode=native or a baseline
    source_sha256: str | None  # of the implementation's code
    job: str  # the job's key
    command: str  # the name of the command's folder
    settings: dict[str, Any]  # the config values that define the job
    overrides: list[str]
    trial_ids: list[TrialId] = field(metadata={"alias": "places"})
    data_sha256: str
    split_sha256: str
    versions: dict[str, str]
    started: float  # seconds since 1970

    @property
    def averages(self) -> list[str]:
        """Return a folder name for each split's average over seeds, or none with one seed."""
        names = list(dict.fromkeys(trial_id.average_name for trial_id in self.trial_ids))
        return names if len(names) < len(self.trial_ids) else []

    def same_job_and_code(self, other: "RunMetadata") -> bool:
        keys = ("job", "impl", "target", "source_sha256", "versions")
        return all(getattr(self, name) == getattr(other, name) for name in keys)


@dataclass(frozen=True)
class TrialResult:
    """The scores and costs of a finished trial. Its arrays are in a `History`."""

    trial_id: TrialId = field(metadata={"alias": "place"})
    split_sha256: str
    train_rows: int
    test_rows: int
    scores: dict[str, int | float]  # a count stays an int when it is read back
    naive_scores: dict[str, float]  # of always predicting the majority class or the mean
    best: dict[str, int | float]  # best_epoch, best_val_loss and epochs_to_target
    cost: dict[str, float]  # times and memory
    diverged_at: int | None  # a step
    split_seed: int = 0  # 0 in format 1, where it didn't affect the initial weights

    @property
    def pairing_key(self) -> tuple[str, int]:
        """Return the split and the seed. Trials that share both can be paired in a test."""
        return self.split_sha256, self.trial_id.rng_seed(self.split_seed)

    @property
    def metrics(self) -> dict[str, float]:
        return self.scores | self.best | self.cost


@dataclass(frozen=True)
class Run:
    """One implementation's or baseline's training of a job, as stored in its folder."""

    folder: Path
    metadata: RunMetadata
    results: list[TrialResult]  # of the trials that have finished
    averages: list[TrialResult] = field(default_factory=list)  # each split's ensemble of seeds
    error: str | None = None

    @property
    def impl(self) -> str:
        return self.metadata.impl

    @property
    def name(self) -> str:
        """Return the run's path under `runs/`, which is unique across results folders."""
        return f"{self.metadata.job}/{self.folder.name}"

    @property
    def finished(self) -> bool:
        planned = (len(self.metadata.trial_ids), len(self.metadata.averages))
        return (len(self.results), len(self.averages)) == planned

    @property
    def is_ensemble(self) -> bool:
        return bool(self.averages and self.metadata.settings.get("ensemble"))

    @property
    def scored_results(self) -> list[TrialResult]:
        """Return the results that the run is ranked on: the ensembles' or the trials'."""
        return self.averages if self.is_ensemble else self.results

    @property
    def diverged(self) -> bool:
        return any(result.diverged_at for result in self.results)


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    frameworks = [name for each in implementations().values() for name in each.requires]
    for library in ("nn-lockstep", "numpy", *frameworks, "scikit-learn", "pandas"):
        for distribution in (library, f"{library}-cpu"):  # TensorFlow has both names
            with suppress(PackageNotFoundError):
                versions[library] = version(distribution)
    return versions
