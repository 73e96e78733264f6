"""The workers of one command, started on demand and kept warm through a sweep."""

from functools import cache
from pathlib import Path
from typing import Any

from lockstep.config.schema import Config
from lockstep.training.workers.worker import Worker

# TensorFlow never frees what XLA has compiled: some 10 MB for each network, until its process has
# used up Linux's memory mappings, and aborts. So a worker is replaced long before that.
MAX_SHAPES = 10


class WorkerPool:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.running: dict[str, Worker] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A launcher sends a copy with each job. Every process that gets them keeps one pool."""
        return _this_process_pool, (self.logs,)

    def get(self, name: str, target: str, threads: int) -> Worker:
        worker = self.running.get(name)
        if worker:
            usable = worker.alive and worker.shapes < MAX_SHAPES
            if usable and (worker.target, worker.threads) == (target, threads):
                return worker
            worker.close()
        self.logs.mkdir(parents=True, exist_ok=True)
        self.running[name] = Worker(name, target, threads, self.logs / f"{name}.log")
        return self.running[name]

    def start_for(self, configs: list[Config]) -> None:
        """Each implementation's worker, as the first job that names it will need it."""
        for config in configs:
            for name in config.targets:
                if name not in self.running:
                    self.get(name, config.targets[name], config.threads)

    def wait_until_ready(self) -> None:
        for worker in self.running.values():
            worker.wait_until_ready()

    def close(self) -> None:
        while self.running:
            self.running.popitem()[1].close()


@cache
def _this_process_pool(logs: Path) -> WorkerPool:
    return WorkerPool(logs)
