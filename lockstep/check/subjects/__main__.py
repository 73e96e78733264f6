"""The process that runs a user's file. It leaves an `Observation`, or a message, in a file."""

import io
import os
import pickle
import sys
import time
import traceback
from pathlib import Path
from threading import Thread, main_thread
from typing import NoReturn

from lockstep.check.observe import Observation
from lockstep.check.subjects.asking import observation_of
from lockstep.check.subjects.places import place_among, place_of
from lockstep.core.shell import install_command
from lockstep.errors import BadInput

FRAMEWORKS = ("keras", "tensorflow", "torch")
FRAMEWORKS_SLOWER_BY = 6


class Printed(io.TextIOWrapper):
    """Stands for standard output, and notes where the first word came from."""

    place: str | None = None

    def write(self, text: str) -> int:
        self.place = self.place or place_among(traceback.extract_stack())
        return len(text)


class Watched:
    def __init__(self, out: Path, seconds: float) -> None:
        self.out, self.seconds = out, seconds
        self.begin("Loading it")

    def begin(self, doing: str) -> None:
        self.doing, self.since = doing, time.monotonic()

    def run(self, file: Path) -> NoReturn:
        sys.argv, sys.dont_write_bytecode = [str(file)], True
        sys.path.insert(0, str(file.parent))
        sys.stdout = printed = Printed(sys.stdout.buffer)
        Thread(target=self._watch, daemon=True).start()
        try:
            observation = observation_of(file, self.begin)
        except BadInput as error:
            self._end(str(error))
        except BaseException as error:
            cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}".rstrip(": ")
            if isinstance(error, ModuleNotFoundError) and error.name in FRAMEWORKS:
                cause += f". To install it, run: {install_command(error.name)}"
            self._end(f"{self.doing} raised {cause}{_at(place_of(error))}")
        if printed.place:
            observation.subject.notes.append(f"What it prints is not shown. See {printed.place}")
        self._end(observation)

    def _watch(self) -> None:
        while True:
            time.sleep(0.05)
            is_heavy = any(name in sys.modules for name in FRAMEWORKS)
            limit = self.seconds * (FRAMEWORKS_SLOWER_BY if is_heavy else 1)
            if time.monotonic() - self.since > limit:
                frame = sys._current_frames()[main_thread().ident or 0]
                self._end(
                    f"{self.doing} didn't end within {limit:g} s. If it is only slow, raise "
                    f"--timeout.{_at(place_among(traceback.extract_stack(frame)))}"
                )

    def _end(self, result: Observation | str) -> NoReturn:
        """At once, whatever threads the user's code has started."""
        self.out.write_bytes(pickle.dumps(result))
        os._exit(0)


def _at(place: str | None) -> str:
    return f"\nAt {place}" if place else ""


if __name__ == "__main__":
    Watched(Path(sys.argv[2]), float(sys.argv[3])).run(Path(sys.argv[1]))
