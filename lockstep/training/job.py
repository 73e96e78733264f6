"""A job: one config on one data set, with all its seeds and folds, whoever trains it."""

import hashlib
import json
import math
from copy import copy
from itertools import groupby, pairwise
from typing import Any

from lockstep.config.schema import Config
from lockstep.core.source_hash import OWN_PACKAGES, source_sha256
from lockstep.data.folds import Folds
from lockstep.training.trial import Trial, TrialId
from lockstep_spec.stack import max_stack_size


class Job:
    """Making one raises `BadInput` if the config doesn't suit the data."""

    def __init__(self, config: Config, folds: Folds) -> None:
        self.config, self.folds = config, folds
        numbers = range(len(folds.rows)) if config.split.kind == "cv" else [None]
        seeds = range(config.seed, config.seed + config.seeds)
        self.trial_ids = [TrialId(fold, seed) for fold in numbers for seed in seeds]
        self.description = self._describe(self.first)

    @property
    def first(self) -> Trial:
        return self.trial(self.trial_ids[0])

    @property
    def splits(self) -> dict[int | None, list[TrialId]]:
        """The trials of each fold."""
        return {
            fold: list(trial_ids) for fold, trial_ids in groupby(self.trial_ids, lambda p: p.fold)
        }

    def trial(self, trial_id: TrialId) -> Trial:
        return Trial(self.config, self.folds, trial_id)

    def first_alone(self) -> "Job":
        """With only the first trial."""
        job = copy(self)
        job.trial_ids = self.trial_ids[:1]
        return job

    def stacks(self, fold: int | None) -> list[list[TrialId]]:
        """A fold's trials, in even groups that are worth training at once. They depend on the job
        alone, so a job that is resumed has the same ones."""
        trial_ids = self.splits[fold]
        plan = self.trial(trial_ids[0]).plan()
        count = math.ceil(len(trial_ids) / max_stack_size(plan))
        edges = [len(trial_ids) * number // count for number in range(count + 1)]
        return [trial_ids[start:stop] for start, stop in pairwise(edges)]

    def key(self, settings: dict[str, Any] | None = None) -> str:
        """Runs with the same key were asked for the same computation. The baselines have a key
        of their own, from the few settings that bear on them."""
        code = [source_sha256(package) for package in OWN_PACKAGES]
        data = [self.folds.examples.sha256, self.folds.sha256]
        settings = settings or self.config.settings()
        anywhere = {"dataset": settings["dataset"] | {"path": None}}  # a file goes by its hash
        identity = json.dumps([settings | anywhere, data, code], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:16]

    def _describe(self, first: Trial) -> str:
        data, config, network = first.data, self.config, first.spec.network
        rows = f"{len(data.train):,} training, {len(data.validation):,} validation"
        rows += f" and {len(data.test):,} test rows"
        if config.split.kind == "cv":
            repeats = f"{config.split.repeats} times " if config.split.repeats > 1 else ""
            rows = f"{repeats}{config.split.folds} folds, the first with {rows}"
        shape = " ".join(["-".join(map(str, network.sizes)), *dict.fromkeys(network.activations)])
        seeds = f", {config.seeds} seeds" if config.seeds > 1 else ""
        seeds += ", averaged" if seeds and config.ensemble else ""
        return (
            f"{config.dataset.name}: {rows}. "
            f"{shape}, {config.optimizer.name}, {config.precision}{seeds}."
        )
