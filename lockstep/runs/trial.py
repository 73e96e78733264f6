"""A trial: one seed of a job, on one of its splits. It is what a worker trains."""

from typing import NamedTuple

import numpy as np

from lockstep.config.schema import Config
from lockstep.data.arrays import Data
from lockstep.runs.specs import schedule_for, spec_for
from lockstep.training.monitor import Stopping
from lockstep_spec import Plan, Spec


class Place(NamedTuple):
    """Which trial of its job."""

    fold: int | None  # from 0, and on through the repeats. None without cross-validation
    seed: int

    @property
    def name(self) -> str:
        return f"seed{self.seed}" if self.fold is None else f"fold{self.fold}.seed{self.seed}"

    def __str__(self) -> str:
        return f"seed {self.seed}" if self.fold is None else f"fold {self.fold}, seed {self.seed}"

    @property
    def own_seed(self) -> int:
        """Each fold draws afresh. Lucky initial weights that all folds shared would look like a
        better config, and the spread between the folds wouldn't show it."""
        if self.fold is None:
            return self.seed
        return int(np.random.SeedSequence([self.seed, self.fold]).generate_state(1)[0])


class Trial:
    """Making one raises `BadInput` if the config doesn't suit the data."""

    def __init__(self, config: Config, data: Data, place: Place) -> None:
        self.config, self.data, self.place = config, data, place
        self.spec, self.schedule = spec_for(config, data), schedule_for(config, place.own_seed)
        self.stopping = Stopping(config.train.patience, config.train.target_loss)

    def plan(self, spec: Spec | None = None) -> Plan:
        return Plan(spec or self.spec, self.schedule, self.data.train.x, self.data.train.y)
