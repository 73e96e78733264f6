"""Deciding which jobs of a sweep train together, because they differ only in seed and rate.

Hydra still launches the jobs one by one. The first job of a group trains and saves the runs of all,
and each of the others finds its run when its turn comes. The groups depend only on the command and
the trainer, never on what has finished, so a resumed sweep computes the same bits.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from lockstep.config.launch import Command
from lockstep.config.schema import Config
from lockstep.training.job import Job
from lockstep.training.workers.worker import Worker
from lockstep_spec.stack import split_evenly

MAX_JOBS = 128  # Each holds a lock, and macOS lets a process open only 256 files.

RunKey = tuple[str, str, str]  # a job's key, and an implementation's name and target


class PlannedJob(NamedTuple):
    """A job as it was validated before the launch."""

    config: Config
    overrides: list[str]


class SweepStacks:
    """The jobs of a command that may share stacks, and what has become of their runs."""

    def __init__(self, command: Command | None = None) -> None:
        self.trained_ahead: dict[RunKey, Path] = {}  # run folders, until their jobs report them
        self.alone: set[RunKey] = set()  # because their stack has failed
        self._folder = Path.cwd()
        self._jobs: list[PlannedJob] = []
        # A search's jobs are not known in advance, and other launchers' jobs run side by side.
        if command and command.launcher == "basic" and not command.is_search:
            self._jobs = list(map(PlannedJob, command.configs, command.job_overrides))
        self._families: dict[str, list[PlannedJob]] = defaultdict(list)
        for job in self._jobs:
            self._families[_family(job.config)].append(job)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle without any jobs, so that a job in another process trains alone."""
        return SweepStacks, ()

    def family(self, number: int, config: Config) -> list[PlannedJob]:
        """Return the jobs that differ from this one only in seed and rate, itself included.

        There are none if the job has a folder of its own, from hydra.job.chdir, or if an
        interpolation has changed its value since it was planned, as the others' then will too.
        """
        is_planned = number < len(self._jobs) and Path.cwd() == self._folder
        if is_planned and self._jobs[number].config.model_dump() == config.model_dump():
            return self._families[_family(config)]
        return []


def stack_partners(job: Job, family: list[PlannedJob], worker: Worker) -> list[PlannedJob | None]:
    """Return the jobs that a worker trains together with this one, and None in its own place."""
    if not (family and worker.stacking):
        return [None]
    own = (job.config.seed, job.config.optimizer.lr)
    distinct: dict[tuple[int, float], PlannedJob] = {}
    for other in family:
        seed, rate = other.config.seed, other.config.optimizer.lr
        has_trainer = other.config.targets.get(worker.name) == worker.target
        if has_trainer and (worker.stacking.rates or rate == job.config.optimizer.lr):
            distinct.setdefault((seed, rate), other)
    most = worker.max_stack_size(job.first_trial) // job.config.seeds  # a job is never split up
    groups = split_evenly(list(distinct), max(1, min(most, MAX_JOBS)))
    group = next(group for group in groups if own in group)
    return [None if member == own else distinct[member] for member in group]


def _family(config: Config) -> str:
    """Return the settings that the jobs of one stack must share."""
    settings = config.settings()
    del settings["seed"], settings["optimizer"]["lr"]
    return json.dumps(settings, sort_keys=True)
