"""A training command's connection to MLflow, which runs in a process of its own.

Jobs only write to the results folder, and the logging process follows that folder. So MLflow's
import and its database calls overlap with training, and the caller's own MLflow is never touched.
"""

import atexit
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryFile
from threading import Lock, Thread
from typing import IO, Any, ClassVar, cast

from lockstep.core.child_process import available_cores, python_command, python_environment
from lockstep.errors import LockstepError, StoreError, warn

SECONDS_BEFORE_RETRY = 30  # after the store has failed

Request = tuple[Any, ...]  # the name of a method of `Publisher`, and its arguments


class LoggingProcess:
    """The parent's end of the process that runs `lockstep.reporting.tracking`."""

    _current: ClassVar["LoggingProcess | None"] = None

    def __init__(self) -> None:
        self.context = (Path.cwd(), dict(os.environ))
        self._stderr = TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            python_command("lockstep.reporting.tracking"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env=python_environment(threads=1),
            start_new_session=True,  # it outlives Ctrl-C, to record that the run was interrupted
        )
        self._requests = cast(IO[bytes], self.process.stdin)
        self._replies = cast(IO[bytes], self.process.stdout)
        self._turn = Lock()  # for a program that calls lockstep.run in several threads
        atexit.register(self.close)

    @classmethod
    def get(cls) -> "LoggingProcess":
        """Return a running process. A notebook's later calls reuse it, to skip MLflow's import."""
        current = cls._current
        if current and current.process.poll() is None:
            if current.context == (Path.cwd(), os.environ):
                return current
            current.close()
        cls._current = cls()
        return cls._current

    def call(self, command_folder: Path, request: Request) -> Any:
        """Send a request, and return its result or raise its `LockstepError`."""
        try:
            with self._turn:
                pickle.dump((command_folder, request), self._requests)
                self._requests.flush()
                result, messages = pickle.load(self._replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self._stderr.seek(0)
            output = self._stderr.read().decode(errors="replace").strip().splitlines()
            cause = f"its logging process has ended ({output[-1] if output else 'it was killed'})"
            raise StoreError("The MLflow store", cause) from None
        except BaseException:  # otherwise the pending reply would be taken for the next call's
            self.close()
            raise
        print(messages, end="", file=sys.stderr, flush=True)
        if isinstance(result, LockstepError):
            raise result
        return result

    def close(self) -> None:
        """End the process. Whatever it has not logged stays marked for the next command."""
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self._requests.close()
        atexit.unregister(self.close)


class Tracker:
    """Keeps MLflow up to date while a command runs, without disturbing its timings.

    If a core is free, a thread passes each change on at once. Otherwise changes wait for
    `catch_up`, which the command calls while no training is being timed.
    """

    def __init__(self, command_folder: Path) -> None:
        self._folder = command_folder
        self._process: LoggingProcess | None = None
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._queued: set[Request] = set()
        self._thread: Thread | None = None
        self._retry_at = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle as a tracker that was never started. The command logs its launcher's jobs."""
        return Tracker, (self._folder,)

    def start(self) -> None:
        """Start the logging process, so that it imports MLflow while the command loads its data."""
        self._process = LoggingProcess.get()

    def log_in_background(self, busy_cores: int) -> None:
        """From now on, log in a thread, unless training keeps all the cores busy."""
        if busy_cores < len(available_cores()):
            self._thread = Thread(target=self._work_until_stopped, daemon=True)
            self._thread.start()

    def submit(self, *request: Any) -> None:
        """Queue a request without waiting for it, unless the same one is still in the queue."""
        if self._process and request not in self._queued:
            self._queued.add(request)
            self._queue.put(partial(self._send, request))

    def share_free_core(self, work: Callable[[], None]) -> None:
        """Do some optional work between two requests, if logging has a core to itself."""
        if self._thread:
            self._queue.put(work)

    def catch_up(self) -> None:
        """Send the queued requests now, unless a thread is sending them."""
        while not self._thread and not self._queue.empty():
            if work := self._queue.get():
                work()

    def call(self, *request: Any) -> Any:
        """Finish the queued requests, then send this one and return its result."""
        assert self._process, "start() comes first"
        if self._thread:
            self._queue.put(None)
            try:
                self._thread.join()
            except BaseException:  # the thread may still be waiting for a reply
                self._process.close()
                raise
            self._thread = None
        self.catch_up()
        if self._process.process.poll() is not None:
            self.start()
        return self._process.call(self._folder, request)

    def _work_until_stopped(self) -> None:
        while work := self._queue.get():
            work()

    def _send(self, request: Request) -> None:
        """Send a queued request. A failure only warns, since the command tries again at its end."""
        assert self._process
        self._queued.discard(request)
        if time.monotonic() >= self._retry_at:
            try:
                self._process.call(self._folder, request)
            except LockstepError as error:
                self._retry_at = time.monotonic() + SECONDS_BEFORE_RETRY
                warn(f"{error} Training continues, and its runs are kept.")
