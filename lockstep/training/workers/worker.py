"""The parent's end of a worker process."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from lockstep.errors import WorkerFailed
from lockstep.training.workers.service import FitResult
from lockstep_spec import Spec

if TYPE_CHECKING:  # they bring pandas and scikit-learn, and workers are to start before those load
    from lockstep.training.job import Job
    from lockstep.training.trial import Trial, TrialId

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
)
# By default glibc hands a large array's memory back at once, and takes it again at the next step.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**24), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
PARAMETERS_FOR_A_SHAPE = 10**6  # a worker keeps its networks, so a large one counts as several


class Worker:
    """Calls the methods of a `Host` in another process, which starts importing at once."""

    def __init__(self, name: str, target: str, threads: int, log: Path) -> None:
        self.name, self.target, self.threads, self.log = name, target, threads, log
        environment = KEEP_MEMORY | os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
        environment |= {"CUDA_VISIBLE_DEVICES": "-1", "PYTHONPATH": os.pathsep.join(sys.path)}
        # -P: the worker finds modules where its parent does, and not first in the current folder.
        command = [sys.executable, "-P", "-u", "-m", "lockstep.training.workers", str(log)]
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C goes to the parent alone, which then ends its workers
        )
        self._requests = cast(IO[bytes], self.process.stdin)
        self._replies = cast(IO[bytes], self.process.stdout)
        self.shapes = 0  # how often a trial has needed code that was not compiled yet
        self._compiled: set[tuple[Spec, int | None, int]] = set()
        self._starting, self._stacks = True, False
        self._failure: WorkerFailed | None = None
        self._send("start", target)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def wait_until_ready(self) -> None:
        """If the import failed, it is the first call that says so."""
        if self._starting:
            self._starting = False
            with suppress(WorkerFailed):
                self._stacks = self._receive()

    def groups(self, job: "Job", fold: int | None) -> list[list["TrialId"]]:
        """The trials of a fold, as `fit` takes them."""
        self.wait_until_ready()
        if self._stacks:
            return job.stacks(fold)
        return [[trial_id] for trial_id in job.splits[fold]]

    def fit(
        self, trials: list["Trial"], progress: Callable[[float], None] | None = None
    ) -> FitResult:
        """Train one trial, or a stack of them that differ only in their seeds."""
        trial, seeds = trials[0], [each.schedule.seed for each in trials]
        spec, schedule, data, monitoring = trial.spec, trial.schedule, trial.data, trial.monitoring
        if trial.config.mode == "native":
            self.shapes += 1  # it builds a new model every time
            return self.call("fit_natively", spec, schedule, data, monitoring, progress=progress)
        if (shape := (spec, schedule.batch_size, len(data.train))) not in self._compiled:
            self.shapes += 1 + spec.network.parameters // PARAMETERS_FOR_A_SHAPE
            self._compiled.add(shape)
        return self.call("fit", spec, schedule, seeds, data, monitoring, progress=progress)

    def call(
        self, method: str, *arguments: Any, progress: Callable[[float], None] | None = None
    ) -> Any:
        self.wait_until_ready()
        if self._failure:
            raise self._failure
        try:
            self._send(method, *arguments)
            return self._receive(progress)
        except BaseException:  # the reply that is still to come would pass for the next call's
            self.close()
            raise

    def close(self) -> None:
        """A worker holds nothing that needs saving, so it is simply killed."""
        self.process.kill()
        self.process.wait()
        self._replies.close()
        with suppress(OSError):
            self._requests.close()

    def _send(self, method: str, *arguments: Any) -> None:
        with suppress(OSError):  # a dead worker is reported when its reply fails to come
            pickle.dump((method, arguments), self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()

    def _receive(self, progress: Callable[[float], None] | None = None) -> Any:
        while True:
            try:
                kind, value = pickle.load(self._replies)
            except (EOFError, pickle.UnpicklingError):
                kind, value = "error", f"its process {_ending(self.process.wait())}"
            if kind == "result":
                return value
            if kind == "error":
                self.close()
                self._failure = WorkerFailed(f"{self.name} failed: {value}\nIts log is {self.log}")
                raise self._failure
            if progress:
                progress(value)


def _ending(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
