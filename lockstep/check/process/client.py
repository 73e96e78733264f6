"""The parent's handle on the process that runs a user's file."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from lockstep.check.process.user_file import Source, UserFile
from lockstep.core.child_process import KEEP_MEMORY, python_command, python_environment
from lockstep.errors import BadInput, LockstepError

Result = TypeVar("Result")
ENVIRONMENT = {
    "MPLBACKEND": "Agg",
    "KERAS_BACKEND": "tensorflow",
    # Give back arrays above 4 MiB. Keeping them adds up to 0.5 GiB to a check of ResNet-50.
    "MALLOC_MMAP_THRESHOLD_": str(2**22),
}


class UserProcess:
    def __init__(self, seconds: float) -> None:
        """Start a process in which each call of the user's code may take so many seconds."""
        self.name = ""
        self._process = subprocess.Popen(
            python_command("lockstep.check.process", seconds),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=KEEP_MEMORY | python_environment(threads=1) | ENVIRONMENT,
        )

    def load(self, source: Source, name: str) -> bool:
        """Run a file, which messages call `name`. Return whether it is a hand-written network."""
        if not source.path.is_file():
            raise BadInput(
                f"{source.path} is not a file. For one to fill in, see check --template."
            )
        self.name = name
        return self.call(_load, source._replace(path=source.path.resolve()))

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Return `function(user_file, *arguments)` as the process computes it."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        try:
            pickle.dump((function, arguments), requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            result = pickle.load(replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self._process.wait()
            raise BadInput(f"{self.name}: Its process ended early, with status {status}.") from None
        if isinstance(result, LockstepError):
            raise type(result)(f"{self.name}: {result}")
        return result

    def notes(self) -> list[str]:
        place = self.call(_printed_at)
        return [f"What {self.name} prints is not shown. See {place}"] if place else []

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)


def _load(file: UserFile, source: Source) -> bool:
    sys.argv = [str(source.path)]
    sys.path.insert(0, str(source.path.parent))
    file.load(source)
    return hasattr(file.module, "NETWORK") and not source.builder


def _printed_at(file: UserFile) -> str | None:
    return file.printed_at
