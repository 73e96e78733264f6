"""Turning the config that Hydra's launcher passes to a job into a request for Lockstep's task."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from lockstep.config.composer import resolve
from lockstep.config.overrides import absolute_path, job_defining_overrides


class JobRequest(NamedTuple):
    """A job as Hydra's launcher passes it in."""

    number: int  # within its command, from 0
    overrides: list[str]  # those that define the job
    values: dict[str, Any]  # not yet validated, since a search can propose an invalid config


@dataclass(frozen=True)
class TaskFunction:
    """What Hydra calls for each job, in this process or in another."""

    task: Callable[[JobRequest], float]
    first_number: int
    results: str
    skipped_targets: frozenset[str]

    def __call__(self, config: DictConfig) -> float:
        hydra, values = HydraConfig.get(), resolve(config)
        values["results"] = self.results
        values["impl"] = {
            name: impl
            for name, impl in values["impl"].items()
            if impl["_target_"] not in self.skipped_targets
        }
        number = OmegaConf.select(cast(DictConfig, hydra), "job.num", default=0)
        overrides = job_defining_overrides(list(hydra.overrides.task))
        request = JobRequest(self.first_number + number, overrides, values)
        if not hydra.job.chdir:
            return self.task(request)

        start = Path(hydra.runtime.cwd)
        values["results"] = str(absolute_path(self.results, start))
        if path := values["dataset"].get("path"):
            values["dataset"]["path"] = str(absolute_path(str(path), start))
        with _absolute_data_folder(start):
            return self.task(request)


@contextmanager
def _absolute_data_folder(start: Path) -> Iterator[None]:
    """Make a relative LOCKSTEP_DATA mean what it meant in `start`."""
    if folder := os.environ.get("LOCKSTEP_DATA"):
        os.environ["LOCKSTEP_DATA"] = str(absolute_path(folder, start))
    try:
        yield
    finally:
        if folder:
            os.environ["LOCKSTEP_DATA"] = folder
