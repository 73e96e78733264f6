"""The workers of one command, started on demand and reused throughout a sweep."""

from functools import cache
from pathlib import Path
from typing import Any

from lockstep.config.schema import Config
from lockstep.training.workers.worker import Worker

# TensorFlow never frees what XLA has compiled: about 10 MB a network, until the process runs out
# of Linux's memory mappings and aborts. So a worker is replaced after this many compilations.
MAX_COMPILATIONS = 10


class WorkerPool:
    """One `Worker` for each name, with its log in the folder `logs`."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.running: dict[str, Worker] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle as the receiving process's one pool. A launcher pickles it with every job."""
        return _this_process_pool, (self.logs,)

    def get(self, name: str, target: str, threads: int) -> Worker:
        """Return the running worker of this name if it can be reused, or else start a new one."""
        worker = self.running.get(name)
        if worker:
            usable = worker.alive and worker.compilations < MAX_COMPILATIONS
            if usable and (worker.target, worker.threads) == (target, threads):
                return worker
            worker.close()
        self.logs.mkdir(parents=True, exist_ok=True)
        self.running[name] = Worker(name, target, threads, self.logs / f"{name}.log")
        return self.running[name]

    def start_for(self, configs: list[Config]) -> None:
        """Start each implementation's worker, with the settings of the first job that uses it."""
        for config in configs:
            for name, target in config.targets.items():
                if name not in self.running:
                    self.get(name, target, config.threads)

    def wait_until_ready(self) -> None:
        for worker in self.running.values():
            worker.wait_until_ready()

    def close(self) -> None:
        while self.running:
            self.running.popitem()[1].close()


@cache
def _this_process_pool(logs: Path) -> WorkerPool:
    return WorkerPool(logs)
