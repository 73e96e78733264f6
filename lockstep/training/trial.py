"""A trial: one seed of a job on one train/test split. It is what a worker trains."""

from typing import NamedTuple

import numpy as np

from lockstep.config.schema import Config
from lockstep.data.folds import Folds
from lockstep.training.monitor import MonitorSettings
from lockstep.training.specs import build_schedule, build_spec, checkpoint_count
from lockstep_spec import Plan, Spec


class TrialId(NamedTuple):
    """The fold and the seed that identify a trial within its job."""

    fold: int | None  # counted from 0 across all repeats. None without cross-validation
    seed: int

    @property
    def name(self) -> str:
        return f"seed{self.seed}" if self.fold is None else f"fold{self.fold}.seed{self.seed}"

    @property
    def average_name(self) -> str:
        """Return the folder name for the average over all seeds on this trial's split."""
        return "average" if self.fold is None else f"fold{self.fold}.average"

    def __str__(self) -> str:
        return f"seed {self.seed}" if self.fold is None else f"fold {self.fold}, seed {self.seed}"

    def rng_seed(self, split_seed: int) -> int:
        """Return the seed of this trial's initial weights, batches and dropout masks."""
        # Each split gets a different one. Lucky initial weights shared by all splits would look
        # like a better config, and the variance between the splits wouldn't reveal it.
        if self.fold is None and split_seed == 0:
            return self.seed
        entropy = [self.seed, self.fold or 0, split_seed]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])


class Trial:
    """A trial's data and settings. It raises `BadInput` if the config doesn't suit the data."""

    def __init__(self, config: Config, folds: Folds, trial_id: TrialId) -> None:
        self.config, self.trial_id, self.layout = config, trial_id, folds.examples.layout
        self.data_sha256 = folds.examples.sha256
        self.data, self.encoding = folds.prepare(trial_id.fold or 0, config)
        self.spec = build_spec(config, self.data)
        self.schedule = build_schedule(config, trial_id.rng_seed(config.split.seed))
        train = config.train
        self.monitoring = MonitorSettings(
            patience=train.patience,
            target_loss=train.target_loss,
            keep_best=train.keep == "best",
            best_by_error=train.monitor == "error",
            checkpoints=checkpoint_count(self.spec, train.checkpoints),
        )

    @property
    def is_mlp(self) -> bool:
        """Return whether a dense model reads columns, so that its widths describe the network."""
        return self.config.model.is_dense and self.data.input_shape.kind == "vector"

    def plan(self, spec: Spec | None = None) -> Plan:
        return Plan(spec or self.spec, self.schedule, self.data.train.x, self.data.train.y)
