"""A job: one config on one data set, whichever implementation trains it."""

import hashlib
import json
from functools import cached_property

from lockstep.config.schema import Config
from lockstep.data.arrays import Data
from lockstep.runs.code import OWN_PACKAGES, source_sha256
from lockstep.runs.specs import schedule_for, spec_for
from lockstep.training.monitor import Stopping
from lockstep_spec import Plan, Spec


class Job:
    """Making one raises `BadInput` if the config doesn't suit the data."""

    def __init__(self, config: Config, data: Data) -> None:
        self.config, self.data = config, data
        self.spec, self.schedule = spec_for(config, data), schedule_for(config)
        self.stopping = Stopping(config.train.patience, config.train.target_loss)

    @cached_property
    def key(self) -> str:
        """Runs with the same key were asked for the same computation, so they are compared."""
        code = [source_sha256(package) for package in OWN_PACKAGES]
        identity = [self.config.settings(), self.data.data_sha256, self.data.split_sha256, code]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]

    def plan(self, spec: Spec | None = None) -> Plan:
        return Plan(spec or self.spec, self.schedule, self.data.train.x, self.data.train.y)

    def __str__(self) -> str:
        data, config, network = self.data, self.config, self.spec.network
        rows = f"{len(data.train):,} training, {len(data.validation):,} validation"
        shape = " ".join(["-".join(map(str, network.sizes)), *dict.fromkeys(network.activations)])
        return (
            f"{config.dataset.name}: {rows} and {len(data.test):,} test rows. "
            f"{shape}, {config.optimizer.name}, {config.precision}."
        )
