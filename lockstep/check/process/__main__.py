"""The process that runs a user's file. It calls the functions that its parent sends."""

import faulthandler
import io
import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable
from threading import Thread, main_thread
from typing import Any, BinaryIO, NoReturn

from lockstep.check.process.places import current_place
from lockstep.check.process.user_file import UserFile
from lockstep.core.child_process import take_over_streams
from lockstep.core.jax_import import JaxImport
from lockstep.errors import BadInput, WorkerFailed

STUCK_TIME_FACTOR = 20  # times the limit on a call, for code that never lets another thread run
# A check compiles many programs and runs each only a little. The older generator suits that.
QUICK_COMPILING = "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true"


class DiscardedOutput(io.TextIOWrapper):
    """Stands for standard output, and notes the first line of the user's code that prints."""

    def __init__(self, file: UserFile) -> None:
        super().__init__(sys.stdout.buffer)
        self.file = file

    def write(self, text: str) -> int:
        self.file.printed_at = self.file.printed_at or current_place()
        return len(text)


def serve(seconds: float) -> NoReturn:
    requests, replies = take_over_streams()
    file = UserFile(seconds)
    sys.meta_path.insert(0, JaxImport(QUICK_COMPILING))
    sys.stdout, sys.dont_write_bytecode = DiscardedOutput(file), True
    Thread(target=_enforce_time_limit, args=(file, replies), daemon=True).start()
    while requests.peek(1):  # type: ignore[attr-defined]
        _reply(replies, _answer(file, *pickle.load(requests)))
    os._exit(0)  # whatever threads the user's code has started


def _answer(file: UserFile, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return function(file, *arguments)
    except BadInput as error:
        return BadInput(str(error))
    except Exception:
        return WorkerFailed(f"Lockstep failed on it.\n{traceback.format_exc()}")


def _reply(replies: BinaryIO, result: Any) -> None:
    pickle.dump(result, replies, pickle.HIGHEST_PROTOCOL)
    replies.flush()


def _enforce_time_limit(file: UserFile, replies: BinaryIO) -> NoReturn:
    while True:
        faulthandler.dump_traceback_later(STUCK_TIME_FACTOR * max(file.time_limit, 1), exit=True)
        time.sleep(0.1)
        call, limit = file.call, file.time_limit
        if call and time.monotonic() - call[1] > limit:
            place = current_place(sys._current_frames()[main_thread().ident or 0])
            text = f"{call[0]} didn't end within {limit:g} s. If it is only slow, raise --timeout."
            _reply(replies, BadInput(f"{text}\nAt {place}" if place else text))
            os._exit(0)


if __name__ == "__main__":
    serve(float(sys.argv[1]))
