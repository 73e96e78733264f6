"""One timing, in a new process that has its cores to itself."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from lockstep.app.bench import machine, sklearn_mlp
from lockstep.errors import LockstepError
from lockstep.results.storage.histories import save_history
from lockstep.training.history import History
from lockstep.training.job import Job
from lockstep.training.workers.worker import Worker

Seconds = dict[str, float]  # by phase
MLP = f"{sklearn_mlp.__name__}.fit"
SHORTEST_WATCHED = 1.0  # seconds. In less, the share of the core can't be measured


class Timer:
    """A new process has compiled nothing and cached nothing, like a user's first command."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.most_lost = 0.0  # the largest share of a timing that other programs took
        logs.mkdir(parents=True, exist_ok=True)

    def tuned(self, job: Job, impl: str, folder: Path) -> Seconds:
        """Every trial of the job, as a command trains it. The histories go to the folder."""
        total: Counter[str] = Counter()
        with self._worker(job, impl, job.config.targets[impl]) as worker:
            for fold in dict.fromkeys(trial_id.fold for trial_id in job.trial_ids):
                for group in worker.groups(job, fold):
                    trials = list(map(job.trial, group))
                    with self._watched(worker):
                        histories, seconds = worker.fit(trials)
                    total.update(seconds)
                    _require_every_step(impl, histories)
                    started = time.perf_counter()
                    for trial, history in zip(trials, histories, strict=True):
                        (folder / trial.trial_id.name).mkdir(parents=True)
                        save_history(folder / trial.trial_id.name, history)
                    total.update({"record": time.perf_counter() - started})
        return dict(total)

    def usual(self, job: Job, impl: str, target: str) -> Seconds:
        """The job's first trial. That stands for every trial, so the costs that a process has
        only once are left to an untimed epoch."""
        trial = job.first
        method, extras = (
            ("fit_baseline", []) if target == MLP else ("fit_natively", [trial.monitoring])
        )
        with self._worker(job, impl, target) as worker:
            one_epoch = replace(trial.schedule, epochs=1)
            _, first = worker.call(method, trial.spec, one_epoch, trial.data, *extras)
            with self._watched(worker):
                fit = worker.call(method, trial.spec, trial.schedule, trial.data, *extras)
        histories, seconds = fit
        _require_every_step(f"{impl}'s usual way", histories)
        return seconds | {"import": first["import"]}

    @contextmanager
    def _worker(self, job: Job, name: str, target: str) -> Iterator[Worker]:
        threads = job.config.threads
        with closing(Worker(name, target, threads, self.logs / f"{name}.log")) as worker:
            # A compiler or a data pipeline would otherwise borrow a core that the others don't.
            machine.pin(worker.process.pid, threads)
            worker.wait_until_ready()
            yield worker

    @contextmanager
    def _watched(self, worker: Worker) -> Iterator[None]:
        """Note how much of the worker's cores went to other programs."""
        pid, threads = worker.process.pid, worker.threads
        started, before = time.perf_counter(), machine.seconds_accounted_for(pid, threads)
        yield
        elapsed = time.perf_counter() - started
        if machine.CAN_PIN and elapsed >= SHORTEST_WATCHED:
            own = machine.seconds_accounted_for(pid, threads) - before
            self.most_lost = max(self.most_lost, 1 - own / elapsed)


def _require_every_step(name: str, histories: list[History]) -> None:
    if any(history.diverged_at for history in histories):
        raise LockstepError(
            f"{name} diverged, so it took too few steps to be timed. Try a lower optimizer.lr."
        )
