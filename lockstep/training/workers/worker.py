"""The parent's end of a worker process."""

import pickle
import signal
import subprocess
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from lockstep.core.child_process import KEEP_MEMORY, python_command, python_environment
from lockstep.core.devices import is_on_gpu
from lockstep.errors import WorkerFailed
from lockstep.training.history import StackIndex
from lockstep.training.progress import TrainingUpdate
from lockstep.training.workers.service import FitResult
from lockstep_spec import Spec
from lockstep_spec.stack import Stacking, max_stack_size, split_evenly

if TYPE_CHECKING:  # these import pandas and scikit-learn, and workers should start before that
    from lockstep.training.job import Job
    from lockstep.training.trial import Trial, TrialId

PARAMETERS_PER_COMPILATION = 10**6  # a worker keeps its networks, so a large one counts as several

OnUpdate = Callable[[TrainingUpdate], None]  # the worker waits for it, outside its timings


class Worker:
    """A child process that runs a `WorkerService`. It starts importing its target at once."""

    def __init__(self, name: str, target: str, threads: int, log: Path) -> None:
        self.name, self.target, self.threads, self.log = name, target, threads, log
        self.process = subprocess.Popen(
            python_command("lockstep.training.workers", log),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=KEEP_MEMORY | python_environment(threads, gpu=is_on_gpu(name)),
            start_new_session=True,  # Ctrl-C goes to the parent alone, which then ends its workers
        )
        self._requests = cast(IO[bytes], self.process.stdin)
        self._replies = cast(IO[bytes], self.process.stdout)
        self.compilations = 0  # how often a trial has needed code that was not compiled yet
        self._compiled: set[tuple[Spec, int | None, int]] = set()
        self._starting = True
        self._stacking: Stacking | None = None
        self._failure: WorkerFailed | None = None
        self._send("start", target)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def wait_until_ready(self) -> None:
        """Wait for the import to finish. If it failed, the next call raises the error."""
        if self._starting:
            self._starting = False
            with suppress(WorkerFailed):
                self._stacking = self._receive()

    @property
    def stacking(self) -> Stacking | None:
        """Return which stacks the target can train, if any."""
        self.wait_until_ready()
        return self._stacking

    def max_stack_size(self, trial: "Trial") -> int:
        """Return how many trials like this one to train at once."""
        return max_stack_size(trial.plan(), self.stacking.scale) if self.stacking else 1

    def trial_groups(self, job: "Job", fold: int | None) -> list[list["TrialId"]]:
        """Group a fold's trials for `fit`: in stacks if the trainer supports them, else singly."""
        trial_ids = job.trials_by_fold[fold]
        return split_evenly(trial_ids, self.max_stack_size(job.trial(trial_ids[0])))

    def fit(
        self,
        trials: list["Trial"],
        progress: OnUpdate | None = None,
        finished: Collection[int] = (),
    ) -> FitResult:
        """Train one trial, or a stack of them that differ only in seed and learning rate.

        The trials at the `finished` positions only fill their places, and get no history.
        """
        trial, schedules = trials[0], [trial.schedule for trial in trials]
        spec, schedule, data, monitoring = trial.spec, trial.schedule, trial.data, trial.monitoring
        if trial.config.mode == "native":
            self.compilations += 1  # it builds a new model every time
            return self.call("fit_natively", spec, schedule, data, monitoring, progress=progress)
        if (shape := (spec, schedule.batch_size, len(data.train))) not in self._compiled:
            self.compilations += 1 + spec.network.parameters // PARAMETERS_PER_COMPILATION
            self._compiled.add(shape)
        return self.call("fit", spec, schedules, data, monitoring, finished, progress=progress)

    def call(self, method: str, *arguments: Any, progress: OnUpdate | None = None) -> Any:
        """Call a method of the `WorkerService`. Raise `WorkerFailed` if it raises or dies."""
        self.wait_until_ready()
        if self._failure:
            raise self._failure
        try:
            self._send(method, *arguments)
            return self._receive(progress)
        except BaseException:  # otherwise the pending reply would be taken for the next call's
            self.close()
            raise

    def close(self) -> None:
        """Kill the process. It holds nothing that needs saving."""
        self.process.kill()
        self.process.wait()
        self._replies.close()
        with suppress(OSError):
            self._requests.close()

    def _send(self, method: str, *arguments: Any) -> None:
        folder = Path.cwd()  # with hydra.job.chdir, a user's trainer runs in its job's folder
        with suppress(OSError):  # a dead worker is reported by `_receive`
            pickle.dump((method, arguments, folder), self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()

    def _receive(self, progress: OnUpdate | None = None) -> Any:
        """Wait for a call's result, and pass on any progress that arrives before it."""
        while True:
            try:
                content, arrays = pickle.load(self._replies)
                kind, value = pickle.loads(content, buffers=arrays)
            except (EOFError, pickle.UnpicklingError):
                kind, value = "error", f"its process {_describe_exit(self.process.wait())}"
            if kind == "result":
                return value
            if kind == "error":
                self.close()
                self._failure = WorkerFailed(
                    f"{self.name} failed: {value}\nSee its log: {self.log}"
                )
                raise self._failure
            if progress:
                progress(value)
            self._send("continue")


class RemoteTrainer:
    """A proxy that forwards every `Trainer` method to a worker's trainer for this spec."""

    def __init__(self, worker: Worker, spec: Spec, stack_index: StackIndex | None = None) -> None:
        self._call = partial(worker.call, "call_trainer", spec, stack_index)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
