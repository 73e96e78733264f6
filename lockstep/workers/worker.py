"""The parent's end of a worker process."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from lockstep.errors import WorkerFailed
from lockstep.runs.trial import Trial
from lockstep.training.history import History
from lockstep_spec import Array, Record, Spec, State, Steps, Tensors

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
)


class Worker:
    """Calls the methods of a `Host` in another process, which starts importing at once."""

    def __init__(self, name: str, target: str, threads: int, log: Path) -> None:
        self.name, self.target, self.threads, self.log = name, target, threads, log
        environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
        environment |= {"CUDA_VISIBLE_DEVICES": "-1", "PYTHONPATH": os.pathsep.join(sys.path)}
        # -P: the worker finds modules where its parent does, and not first in the current folder.
        command = [sys.executable, "-P", "-u", "-m", "lockstep.workers", str(log)]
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
        self._compiled: set[tuple[Spec, int | None, int]] = set()  # for the latest spec
        self._starting = True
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
                self._receive()

    def fit(
        self, trial: Trial, progress: Callable[[float], None] | None = None
    ) -> tuple[History, dict[str, float]]:
        """Train. Return the history, and the seconds spent in each phase."""
        native = trial.config.mode == "native"
        shape = (trial.spec, trial.schedule.batch_size, len(trial.data.train))
        self.shapes += native or shape not in self._compiled  # a native run builds a new model
        self._compiled = {shape, *(each for each in self._compiled if each[0] == trial.spec)}
        request = (trial.spec, trial.schedule, trial.data, trial.stopping)
        return self.call("fit_natively" if native else "fit", *request, progress=progress)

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


class RemoteTrainer:
    """The `Trainer` that a worker holds for a spec."""

    def __init__(self, worker: Worker, spec: Spec) -> None:
        self._worker, self._spec = worker, spec

    def load(self, state: State) -> None:
        self._call("load", state)

    def state(self) -> State:
        return self._call("state")

    def train(self, steps: Steps) -> Array:
        return self._call("train", steps)

    def trace(self, steps: Steps) -> list[Record]:
        return self._call("trace", steps)

    def update(self, gradients: Tensors, rate: float) -> None:
        self._call("update", gradients, rate)

    def outputs(self, x: Array) -> Array:
        return self._call("outputs", x)

    def _call(self, method: str, *arguments: Any) -> Any:
        return self._worker.call("trainer", self._spec, method, *arguments)


def _ending(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
