"""A job: one config on one data set, with all its seeds and folds, for any implementation."""

import hashlib
import json
from copy import copy
from itertools import groupby
from typing import Any

from lockstep.config.schema import Config
from lockstep.core.source_hash import own_packages, source_sha256
from lockstep.data.folds import Folds
from lockstep.training.specs import complete_config
from lockstep.training.trial import Trial, TrialId


class Job:
    """The trials of one config. It raises `BadInput` if the config doesn't suit the data."""

    def __init__(self, config: Config, folds: Folds) -> None:
        self.config, self.folds = complete_config(config, folds), folds
        fold_numbers = range(len(folds.indices)) if config.split.kind == "cv" else [None]
        seeds = range(config.seed, config.seed + config.seeds)
        self.trial_ids = [TrialId(fold, seed) for fold in fold_numbers for seed in seeds]
        self.description = self._describe(self.first_trial)

    @property
    def first_trial(self) -> Trial:
        return self.trial(self.trial_ids[0])

    @property
    def trials_by_fold(self) -> dict[int | None, list[TrialId]]:
        by_fold = groupby(self.trial_ids, lambda trial_id: trial_id.fold)
        return {fold: list(trial_ids) for fold, trial_ids in by_fold}

    def trial(self, trial_id: TrialId) -> Trial:
        return Trial(self.config, self.folds, trial_id)

    def with_first_trial_only(self) -> "Job":
        job = copy(self)
        job.trial_ids = self.trial_ids[:1]
        return job

    def key(self, settings: dict[str, Any] | None = None) -> str:
        """Return a hash of the settings, the data and the code, which identifies the computation.
        Baselines pass only the settings that affect them, and so get a key of their own."""
        code = [source_sha256(package) for package in own_packages()]
        data = [self.folds.examples.sha256, self.folds.sha256]
        settings = settings or self.config.settings()
        dataset = settings["dataset"] | {"path": None}  # a file is identified by its hash
        identity = json.dumps([settings | {"dataset": dataset}, data, code], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:16]

    def _describe(self, trial: Trial) -> str:
        """Return a one-line summary of the data and the network."""
        data, config, network = trial.data, self.config, trial.spec.network
        rows = f"{len(data.train):,} training, {len(data.validation):,} validation"
        rows += f" and {len(data.test):,} test rows"
        if config.split.kind == "cv":
            repeats = f"{config.split.repeats} times " if config.split.repeats > 1 else ""
            rows = f"{repeats}{config.split.folds} folds, the first with {rows}"
        shape = " ".join(["-".join(map(str, network.sizes)), *dict.fromkeys(network.activations)])
        if not trial.is_mlp:
            name = config.model.name if config.model.layers is None else "model.layers"
            shape = f"{name} with {network.parameters:,} parameters on {network.input}"
        seeds = f", {config.seeds} seeds" if config.seeds > 1 else ""
        seeds += ", averaged" if seeds and config.ensemble else ""
        settings = f"{shape}, {config.optimizer.name}, {config.precision}{seeds}"
        return f"{config.dataset.name}: {rows}. {settings}."
