"""A job: one config on one data set, whichever implementation trains it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

from lockstep.config.schema import Config
from lockstep.data.arrays import Data
from lockstep.runs.code import OWN_PACKAGES, source_sha256
from lockstep_spec import Network, Optimizer, Plan, Schedule, Spec


@dataclass(frozen=True)
class Job:
    config: Config
    data: Data

    @cached_property
    def key(self) -> str:
        """Runs with the same key were asked for the same computation, so they are compared."""
        code = [source_sha256(package) for package in OWN_PACKAGES]
        identity = [self.config.settings(), self.data.data_sha256, self.data.split_sha256, code]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def spec(self) -> Spec:
        model, train = self.config.model, self.data.train
        sizes = (train.x.shape[1], *model.hidden, train.y.shape[1])
        network = Network(sizes, tuple(model.activations), self.data.target.loss)
        optimizer = Optimizer(**self.config.optimizer.model_dump(exclude={"lr"}))
        return Spec(network, optimizer, self.config.precision)

    @property
    def schedule(self) -> Schedule:
        train, rate = self.config.train, self.config.optimizer.lr
        return Schedule(train.epochs, train.batch_size, rate, train.shuffle, self.config.seed)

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
