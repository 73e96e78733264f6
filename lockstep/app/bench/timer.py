"""Timing one trainer or baseline, in a new process that is pinned to its cores."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from lockstep.app.bench import caches, machine, sklearn_mlp
from lockstep.errors import LockstepError
from lockstep.results.storage.histories import save_history
from lockstep.training.history import History
from lockstep.training.job import Job
from lockstep.training.workers.worker import Worker

Seconds = dict[str, float]  # by phase
MLP_TARGET = f"{sklearn_mlp.__name__}.fit"
MIN_WATCHED_SECONDS = 1.0  # other programs' share can't be measured in a shorter timing


class Timer:
    """Takes each timing in a new process, which has compiled nothing yet."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.max_share_lost = 0.0  # the largest share of a timing that other programs took
        logs.mkdir(parents=True, exist_ok=True)

    def time_trainer(self, job: Job, impl: str, folder: Path) -> Seconds:
        """Time all the job's trials as a normal command trains them, and save their histories."""
        total: Counter[str] = Counter()
        with self._worker(job, impl, job.config.targets[impl]) as worker:
            for fold in dict.fromkeys(trial_id.fold for trial_id in job.trial_ids):
                for group in worker.trial_groups(job, fold):
                    trials = list(map(job.trial, group))
                    with self._watch_load(worker):
                        histories, seconds = worker.fit(trials)
                    total.update(seconds)
                    _check_not_diverged(impl, histories)
                    started = time.perf_counter()
                    for trial, history in zip(trials, histories, strict=True):
                        (folder / trial.trial_id.name).mkdir(parents=True)
                        save_history(folder / trial.trial_id.name, history)
                    total.update({"record": time.perf_counter() - started})
        return dict(total)

    def time_baseline(self, job: Job, impl: str, target: str) -> Seconds:
        """Time a baseline on the job's first trial, which stands in for all the trials."""
        trial = job.first_trial
        method = "fit_baseline" if target == MLP_TARGET else "fit_natively"
        inputs = [trial.data] if target == MLP_TARGET else [trial.data, trial.monitoring]
        with caches.empty_cache() as cache, self._worker(job, impl, target) as worker:
            # An untimed epoch absorbs one-off costs, which must not be multiplied by the trials.
            _, warm_up = worker.call(method, trial.spec, replace(trial.schedule, epochs=1), *inputs)
            caches.clear(cache)  # compiling is not one of them, since each new model needs it
            with self._watch_load(worker):
                histories, seconds = worker.call(method, trial.spec, trial.schedule, *inputs)
        _check_not_diverged(f"{impl}'s baseline", histories)
        return seconds | {"import": warm_up["import"]}

    @contextmanager
    def _worker(self, job: Job, name: str, target: str) -> Iterator[Worker]:
        threads = job.config.threads
        with closing(Worker(name, target, threads, self.logs / f"{name}.log")) as worker:
            # Otherwise one framework's compiler or data pipeline could use an extra core.
            machine.pin(worker.process.pid, threads)
            worker.wait_until_ready()
            yield worker

    @contextmanager
    def _watch_load(self, worker: Worker) -> Iterator[None]:
        """Measure the share of the worker's cores that other programs take during the block."""
        pid, threads = worker.process.pid, worker.threads
        started, before = time.perf_counter(), machine.own_and_idle_seconds(pid, threads)
        yield
        elapsed = time.perf_counter() - started
        if machine.CAN_PIN and elapsed >= MIN_WATCHED_SECONDS:
            available = machine.own_and_idle_seconds(pid, threads) - before
            self.max_share_lost = max(self.max_share_lost, 1 - available / elapsed)


def _check_not_diverged(name: str, histories: list[History]) -> None:
    if any(history.diverged_at for history in histories):
        raise LockstepError(
            f"{name} diverged, so it took too few steps to be timed. Try a lower optimizer.lr."
        )
