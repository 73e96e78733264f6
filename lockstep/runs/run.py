"""One implementation's run of a job."""

import platform
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from lockstep.training.history import History

LIBRARIES = ("nn-lockstep", "numpy", "keras", "tensorflow", "torch", "scikit-learn", "pandas")


@dataclass(frozen=True)
class Attempt:
    """Who trained what, and when. It describes a run that failed as well as one that finished."""

    impl: str
    target: str  # the trainer's class, or with mode=native its function
    source_sha256: str | None  # of the module or package that holds it
    job: str
    settings: dict[str, Any]
    overrides: list[str]
    data_sha256: str
    split_sha256: str
    versions: dict[str, str]
    started: float  # seconds since 1970


@dataclass(frozen=True)
class Run:
    folder: Path
    attempt: Attempt
    history: History
    scores: dict[str, float]
    cost: dict[str, float]

    @property
    def impl(self) -> str:
        return self.attempt.impl


@cache
def versions() -> dict[str, str]:
    installed = {
        each.name.replace("_", "-").removesuffix("-cpu"): each.version for each in distributions()
    }
    found = {library: installed[library] for library in LIBRARIES if library in installed}
    return {"python": platform.python_version(), **found}
