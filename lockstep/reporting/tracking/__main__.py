"""The logging process. It answers pickled requests from a command until its input closes."""

import os
import pickle
import signal
from contextlib import redirect_stderr, suppress
from io import StringIO

from lockstep.core.child_process import take_over_streams
from lockstep.core.imports import fast_imports
from lockstep.errors import LockstepError, warn


def serve() -> None:
    """Answer each request with its result or its error, and with any warnings that it printed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, Ctrl-C comes here too
    requests, replies = take_over_streams()
    with fast_imports():
        from lockstep.reporting.tracking.publish import Publisher

    publisher, served_command = None, None
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the command has ended
        while True:
            command_folder, (method, *arguments) = pickle.load(requests)
            if command_folder != served_command:
                publisher, served_command = Publisher(command_folder.parents[1]), command_folder
                warn.cache_clear()
            with redirect_stderr(StringIO()) as messages:
                try:
                    result = getattr(publisher, method)(*arguments)
                except LockstepError as error:
                    result = error
            pickle.dump((result, messages.getvalue()), replies)
            replies.flush()
    if publisher:
        with suppress(LockstepError):
            publisher.end_abandoned_runs()
    os._exit(0)


if __name__ == "__main__":
    serve()
